# SPDX-License-Identifier: GPL-2.0-only
"""The text of every sysfs file and module parameter, and that the ABI pages have them all."""

import contextlib
import errno
import random
import re

import pytest

from harness import TOP, Failure

from .util import CLIENT, SERVER, Path, User, fails, route

ADD_PATH = ("Usage: echo [<source addr>@]<destination addr> > add_path\n\n"
            "*addr ::= [ ip:<ipv4|ipv6> | gid:<gid> ]\n")


def listing(guest, top):
    """Each of RTRS's own files below a session, with its mode."""
    out = guest.run(["find", f"{top}/", "-name", "power", "-prune", "-o", "-type", "f",
                     "!", "-name", "uevent", "-printf", "%P %m\n"]).out
    return dict(line.split() for line in out.splitlines())


def documented(side):
    text = (TOP / f"Documentation/ABI/testing/sysfs-class-rtrs-{side}").read_text()
    return set(re.findall(rf"^What:\s+/sys/class/rtrs-{side}/<session>/(\S+)", text, re.M))


def test_text(guest):
    net = guest.wire()
    user = User(guest)
    events = guest.start(["stdbuf", "-oL", "udevadm", "monitor", "--kernel"])
    events.wait_for("KERNEL - the kernel uevent")
    path, = user.open(route(net), attempts=7)
    for side in ("client", "server"):
        events.wait_for(rf"add +/devices/virtual/rtrs-{side}/s ")
    user.do("io", reads=100, size=100, count=2, admin=1)
    user.do("io", reads=0, size=1000, admin=1)

    def trigger(name):
        return "644", f"Usage: echo 1 > {name}\n"

    def common(end):
        return {"P/hca_name": ("444", f"{end.dev}\n"), "P/hca_port": ("444", "1\n"),
                "P/src_addr": ("444", f"ip:{net.a.ip}\n"),
                "P/dst_addr": ("444", f"ip:{net.b.ip}\n"), "P/disconnect": trigger("disconnect")}

    expected = {
        "client": {
            **common(net.a),
            "max_reconnect_attempts": ("644", "7\n"),
            "mpath_policy": ("644", "min-inflight (MI: 1)\n"),
            "add_path": ("644", ADD_PATH),
            "stale_requests": ("444", "0\n"),
            "P/state": ("444", "connected\n"),
            "P/reconnect": trigger("reconnect"),
            "P/remove_path": trigger("remove_path"),
            "P/cur_latency": ("444", re.compile(r"\d+ ns\n")),
            "P/stats/rdma": ("644", "2 224 1 1012 0 0\n"),
            "P/stats/reconnects": ("644", "0 0\n"),
            "P/stats/cpu_migration_from": ("644", "0 0 \n"),
            "P/stats/cpu_migration_to": ("644", "0 0 \n"),
            "P/stats/reset_all": ("644", "echo 1 to reset all statistics\n"),
        },
        "server": {**common(net.b), "P/stats/rdma": ("644", "2 224 1 1012\n"),
                   "held_requests": ("444", "0\n"), "stale_requests": ("444", "0\n")},
    }
    for side, files in expected.items():
        top = f"/sys/class/rtrs-{side}/s"
        found = listing(guest, top)
        assert len(found) == len(files), found
        assert {n.replace("P/", "paths/<src>@<dst>/") for n in files} <= documented(side)
        for name, (mode, content) in files.items():
            name = name.replace("P/", f"paths/{path.name}/")
            seen = guest.read(f"{top}/{name}")
            assert found[name] == mode, name
            assert seen == content if isinstance(content, str) else content.fullmatch(seen), seen


@pytest.mark.soak
def test_writes(guest):
    """What each file takes, and that generated text is refused and changes nothing."""
    net = guest.wire()
    user = User(guest)
    path, = user.open(route(net))
    on_server = Path(guest, path.name, side=SERVER)
    policy, attempts = f"{CLIENT}/s/mpath_policy", f"{CLIENT}/s/max_reconnect_attempts"

    for number, (name, letters) in enumerate((("round-robin", "RR"), ("min-inflight", "MI"),
                                              ("min-latency", "ML"))):
        for form in (f"{number}\n", name.upper(), f" {letters.lower()}\r\n"):
            guest.write(policy, str((number + 1) % 3))
            guest.write(policy, form)
            assert guest.read(policy) == f"{name} ({letters}: {number})\n"
    for value in (-1, 9999, 0):
        guest.write(attempts, f"{value}\r\n")
        assert guest.read(attempts) == f"{value}\n"

    writable = [f"{top}/{name}" for top in (f"{CLIENT}/s", f"{SERVER}/s")
                for name, mode in listing(guest, top).items() if mode == "644"]
    rng = random.Random(guest.seed)
    pieces = [b"1", b"-2", b"10000", b"ip:", b"gid:", b"@", b",", b"%s", b"\n", b"rr", b"\xff",
              b" ", b"::", b"9" * 300]
    for file in writable:
        junk = [b"".join(rng.choices(pieces, k=rng.randrange(1, 6))) + b"!"
                for _ in range(50 if guest.soak else 4)]
        for data in junk + [b"-2", b"10000", b"\n", b"1 1"]:
            with fails(errno.EINVAL):
                guest.write(file, data)
    assert path.connected and guest.read(attempts) == "0\n"

    path.pull("reconnect")
    user.do("io", count=20, depth=4)
    parked = user.start("io", park=1)
    user.wait("parked", 1)
    moved = [sum(path.numbers(f"stats/cpu_migration_{end}")) for end in ("from", "to")]
    assert moved[0] == moved[1] <= 20
    assert path.requests == on_server.requests == 21
    path.pull("stats/reset_all")
    on_server.pull("stats/rdma")
    assert path.numbers("stats/rdma") == [0, 0, 0, 0, 1, 0] and not on_server.requests
    assert path.numbers("stats/reconnects") == path.numbers("stats/cpu_migration_to") == [0, 0]
    user.do("release")
    parked.wait()
    path.pull("disconnect")
    assert (path.read("state"), path.read("cur_latency")) == ("disconnected\n", "0 ns\n")


@pytest.mark.provider(None)
def test_parameters(guest):
    """The defaults; and a bad value fails the load, with the reason."""
    for values, reason in ((["max_chunk_size=4096"], "max_chunk_size must be a power of two"),
                           (["max_chunk_size=12288"], "max_chunk_size must be a power of two"),
                           (["sess_queue_depth=0"], "sess_queue_depth must be 1 to 65535"),
                           (["sess_queue_depth=2049"], "max_chunk_size must be at most 65536")):
        guest.clear_dmesg()
        with contextlib.suppress(Failure, OSError):
            guest.load("rtrs_server", *values)
        assert not guest.exists("/sys/module/rtrs_server") and reason in guest.dmesg(), values

    guest.load("rtrs_server")
    guest.load("rtrs_client")
    defaults = {
        "rtrs_core": {"failover_timeout_ms": 3000, "path_timeout_ms": 30000, "force_mem_reg": "N"},
        "rtrs_client": {"max_io_connections": 0, "packed_messages": "Y"},
        "rtrs_server": {"always_invalidate": "Y", "max_chunk_size": 131072, "max_memory_mb": 0,
                        "sess_queue_depth": 512, "max_sessions": 1024, "setup_timeout_ms": 30000,
                        "max_path_connections": 4096},
    }
    page = (TOP / "Documentation/infiniband/rtrs.rst").read_text()
    for module, values in defaults.items():
        top = f"/sys/module/{module}/parameters"
        assert {name: guest.read(f"{top}/{name}") for name in guest.listdir(top)} == \
            {name: f"{value}\n" for name, value in values.items()}
        assert all(name in page for name in values)
    with fails(errno.EINVAL):
        guest.write("/sys/module/rtrs_core/parameters/path_timeout_ms", "99")
