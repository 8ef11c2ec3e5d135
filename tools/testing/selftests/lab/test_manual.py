# SPDX-License-Identifier: GPL-2.0-only
"""The manual's commands, typed as they stand."""
import re

from harness import TOP, test

from .stock_tools import RPING_PORT

COMMAND = re.compile(r"^  (server|client)# (.*)\n((?:  (?!server#|client#).*\n)*)", re.M)


@test(peer="ours", cost=20)
def two_hosts(guest, peer):
    """Each command of the page works, and prints what the page shows."""
    guest.connect(peer, rdma=False)
    hosts = {"server": guest, "client": peer}
    guest.load("loop")
    guest.defer(["rm", "-r", "/srv/rnbd", "/srv/data.img"])
    steps = COMMAND.findall((TOP / "Documentation/admin-guide/two-hosts.rst").read_text())
    assert any("map_device" in command for _, command, _ in steps)
    for name, command, shown in steps:
        host = hosts[name]
        if command.startswith("modprobe "):
            # The guest has our modules, but not installed; test_install.py covers that.
            host.load(*command.split()[1:])
        elif command.endswith("&"):
            host.start(command[:-1])
            host.wait_rdma_listening(RPING_PORT)
        else:
            assert " ".join(shown.split()) in " ".join(host.run(command).out.split()), command


@test(peer="ours", cost=20)
def benchmark_between_hosts(guest, peer):
    """The benchmark's form for real hosts gives a figure for RDMA and for TCP."""
    net = guest.connect(peer)
    guest.start(["rdma-load", "serve", net.a.ip]).wait_for("serving")
    out = peer.run([TOP / "tools/testing/benchmark", "--between", net.b.ip, net.a.ip,
                    "--set", "ms=100", "write-4k", "ping-64"]).out
    for case in ("write-4k", "ping-64"):
        assert re.search(rf"^{case}( +[\d.]+){{4}}$", out, re.M), out
