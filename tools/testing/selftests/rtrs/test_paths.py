# SPDX-License-Identifier: GPL-2.0-only
"""Several paths: choosing among them, leaving one, and getting it back."""

import errno
import re

import pytest

from harness import wait_until

from .peer import FENCE
from .util import CLIENT, PORT, SERVER, Path, User, fails, resources, route, set_parameter


def two_paths(guest, **options):
    nets = [guest.wire(index=i) for i in (0, 1)]
    user = User(guest)
    return user, nets, user.open(route(nets[0]), route(nets[1], ipv6=True), **options)


def shares(user, paths, **options):
    before = [path.requests for path in paths]
    user.do("io", **options)
    return [path.requests - n for path, n in zip(paths, before)]


def test_policies(guest):
    """Round robin alternates, min-inflight avoids the busy path, min-latency the slow one."""
    user, nets, paths = two_paths(guest)
    policy = f"{CLIENT}/s/mpath_policy"

    guest.write(policy, "rr")
    # Each CPU has its own turn.
    assert all(abs(n - 20) <= 1 for n in shares(user, paths, count=40))

    guest.write(policy, "mi")
    parked = user.start("io", park=1)
    user.wait("parked", 1)
    assert [path.numbers("stats/rdma")[4] for path in paths] == [1, 0]
    assert shares(user, paths, count=10) == [0, 10]
    user.do("release")
    parked.wait()

    def latency(path):
        return int(path.read("cur_latency").split()[0])

    guest.write(policy, "ml")
    set_parameter(guest, "rtrs_core", "failover_timeout_ms", 12000)
    for slow, expected in ((0, [0, 4]), (1, [4, 0])):
        nets[slow].netem("delay 500ms")
        wait_until(lambda: latency(paths[slow]) >= 10**9 > 5 * latency(paths[1 - slow]),
                   "the latency to be measured")
        assert shares(user, paths, count=4, depth=4) == expected
        nets[slow].netem(None)


@pytest.mark.parametrize("kind", ["inline", "registered"])
def test_failover(guest, kind):
    """A path is cut, silenced, closed by the server and removed; no request fails."""
    user, nets, paths = two_paths(guest)
    guest.write(f"{CLIENT}/s/mpath_policy", "round-robin")
    with user.traffic(size=4096 if kind == "inline" else 8 * 4096):
        nets[0].a.set_link(False)
        paths[0].wait(connected=False)
        guest.wait_dmesg(rf"{nets[0].a.dev} port 1: port error")
        user.progress()
        nets[0].a.set_link(True)
        paths[0].wait(connected=True)
        paths[0].wait_for_traffic()

        nets[1].netem("loss 100%")
        paths[1].wait(connected=False)
        guest.wait_dmesg(r"client: s .*: silent for 3000 ms: -ETIMEDOUT")
        user.progress()
        assert paths[0].numbers("stats/rdma")[5] > 0
        nets[1].netem(None)
        paths[1].wait(connected=True)

        Path(guest, paths[0].name, side=SERVER).pull("disconnect")
        wait_until(lambda: paths[0].numbers("stats/reconnects")[0] == 2, "a reconnect")

        paths[1].pull("remove_path")
        assert not paths[1].exists
        guest.write(f"{CLIENT}/s/add_path", paths[1].name)
        paths[1].wait_for_traffic()
    assert user["down"] == 0


def test_late_request_is_fenced(guest):
    """A write that is delayed on a path that the client has left never runs."""
    user, nets, paths = two_paths(guest, attempts=0)
    set_parameter(guest, "rtrs_core", "failover_timeout_ms", 600000)
    nets[0].netem("delay 20s", toward=nets[0].b)
    write = user.start("io", reads=0)
    wait_until(lambda: paths[0].numbers("stats/rdma")[4] == 1, "the write to be sent")
    paths[0].pull("disconnect")
    write.wait()
    # The disconnect is behind the write in the delay line: only the fence can have done this.
    assert re.search(rf"server: s {paths[0].name}: fenced by the client", guest.dmesg())
    wait_until(lambda: not Path(guest, paths[0].name, side=SERVER).exists, "the path to go")
    assert user["served"] == 1


@pytest.mark.kernel("stock")
def test_every_lost_path_is_fenced(guest):
    """An idle connection's next request follows a fence for each, although 40 were lost."""
    idle, flapping = guest.switch(), guest.wire(index=1)
    user = User(guest, depth=2)
    _, path = user.open(route(idle), route(flapping))
    for _ in range(39):
        path.pull("reconnect")
    path.pull("disconnect")
    with idle.capture() as capture:
        user.do("io", reads=0)
    # An RDMA WRITE Only with Immediate, whose word follows the BTH and the RETH.
    words = {int.from_bytes(frame.original[70:74], "big") for frame in capture.packets()
             if frame.original[42:43] == b"\x0b"}
    assert sum(word >> 28 == FENCE for word in words) == 40


def test_last_path(guest):
    """The last path outlasts the failover timeout, falls at its own, and comes back."""
    net = guest.wire()
    user = User(guest)
    set_parameter(guest, "rtrs_core", "failover_timeout_ms", 600)
    set_parameter(guest, "rtrs_core", "path_timeout_ms", 6000)
    path, = user.open(route(net))
    net.netem("loss 100%")
    with fails(errno.ECONNABORTED):
        user.do("io")
    guest.wait_dmesg(r"client: s .*: silent for 6000 ms")
    user.wait("down", 1)
    user.wait("sessions", 0)
    net.netem(None)
    user.wait("up", 1)
    user.do("io")


def test_attempts_run_out(guest):
    """max_reconnect_attempts: 0 never tries, and a limit ends; reconnect starts afresh."""
    net = guest.wire()
    user = User(guest)
    path, = user.open(route(net), attempts=0, delay=0)
    on_server = Path(guest, path.name, side=SERVER)
    on_server.pull("disconnect")
    guest.wait_dmesg("stays disconnected after 0 attempts")
    path.pull("reconnect")

    guest.write(f"{CLIENT}/s/max_reconnect_attempts", "2")
    user.do("refuse", admit=errno.EACCES)
    guest.clear_dmesg()
    on_server.pull("disconnect")
    attempts = int(guest.wait_dmesg(r"stays disconnected after (\d+) attempts")[1])
    assert attempts >= 2 and path.numbers("stats/reconnects") == [1, attempts]

    guest.write(f"{CLIENT}/s/max_reconnect_attempts", "0")
    with fails(errno.ENOTCONN):
        path.pull("reconnect")
    user.do("refuse")
    path.pull("reconnect")
    user.do("io")
    assert (user["down"], user["up"]) in ((2, 1), (2, 2))

    path.pull("remove_path")
    user.wait("sessions", 0)
    guest.write(f"{CLIENT}/s/add_path", f"ip:{net.a.ip},ip:{net.b.ip}\r\n")
    user.wait("up", 3)
    user.do("io")


def test_server_forgot_the_session(guest):
    """A path that looks connected is dropped once another learns that the session is gone."""
    user, nets, paths = two_paths(guest)
    set_parameter(guest, "rtrs_core", "failover_timeout_ms", 600000)
    set_parameter(guest, "rtrs_core", "path_timeout_ms", 600000)
    paths[1].pull("disconnect")
    nets[0].netem("loss 100%")
    Path(guest, paths[0].name, side=SERVER).pull("disconnect")
    user.wait("sessions", 0)
    with fails(errno.ENOTCONN):
        paths[1].pull("reconnect")
    user.wait("up", 1)
    assert not paths[0].connected
    user.do("io")


def test_addresses(guest):
    """IPv4 and IPv6 between the same ports are two paths; and what cannot connect says why."""
    net = guest.wire()
    user = User(guest)
    user.open(route(net), route(net, ipv6=True))
    assert len(guest.listdir(f"{SERVER}/s/paths")) == 2

    add_path = f"{CLIENT}/s/add_path"
    with fails(errno.EEXIST):
        guest.write(add_path, route(net))
    with fails(errno.EHOSTUNREACH):
        guest.write(add_path, "gid:fe80::1")
    guest.wait_dmesg("gid: needs InfiniBand; on RoCE use ip:")
    with fails(errno.EHOSTUNREACH):
        guest.write(add_path, f"ip:192.0.2.99@ip:{net.b.ip}")
    with fails(errno.EHOSTUNREACH):
        guest.write(add_path, f"ip:{net.a.ip}@ip:192.0.2.99")
    guest.wait_dmesg(r"address error \(-E[A-Z]+\): -EHOSTUNREACH")
    with fails(errno.ECONNRESET):
        user.open(route(net), name="other", id=1, port=PORT + 1)
    guest.wait_dmesg(r"rejected \(invalid service ID\): -ECONNRESET")
    assert len(guest.listdir(f"{CLIENT}/s/paths")) == 2


@pytest.mark.parametrize("side", ["client", "server"])
def test_device_removal(guest, side):
    """Removing a device moves its requests; only the client's own removal ends the retries."""
    user, nets, paths = two_paths(guest)
    end = nets[0].a if side == "client" else nets[0].b
    guest.trace("rtrs:rtrs_clt_path_state")
    with user.traffic():
        guest.run(["rdma", "link", "del", end.dev])
        paths[0].wait(connected=False)
        if side == "client":
            wait_until(lambda: "-> idle" in guest.read_trace(), "the path to stay down")
        guest.add_link(end.dev, end.netdev, end.ip)
        if side == "client":
            paths[0].pull("reconnect")
        paths[0].wait(connected=True)
        paths[0].wait_for_traffic()
    user.do("close")
    wait_until(lambda: not resources(guest), "every RDMA object to be freed")


@pytest.mark.kernel("stock")
def test_iwarp_is_refused(guest):
    """It has no immediate data, so the first request would fail."""
    net = guest.wire(rdma=False)
    guest.load("siw")
    for end in (net.a, net.b):
        guest.run(["rdma", "link", "add", f"siw_{end.netdev}", "type", "siw", "netdev", end.netdev])
    user = User(guest)
    with fails(errno.EOPNOTSUPP):
        user.open(route(net))
    assert "is iWARP, without immediate data" in guest.dmesg()
