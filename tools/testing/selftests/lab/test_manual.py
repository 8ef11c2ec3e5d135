# SPDX-License-Identifier: GPL-2.0-only
"""The manual's commands, typed as they stand. test_service.py has the two-host page."""
import re

from harness import TOP


def test_benchmark_between_hosts(guest, peer):
    """The benchmark's form for real hosts gives a figure for RDMA and for TCP."""
    net = guest.connect(peer)
    guest.start(["rdma-load", "serve", net.a.ip]).wait_for("serving")
    out = peer.run([TOP / "tools/testing/benchmark", "--between", net.b.ip, net.a.ip,
                    "--set", "ms=100", "write-4k", "ping-64"]).out
    for case in ("write-4k", "ping-64"):
        assert re.search(rf"^{case}( +[\d.]+){{4}}$", out, re.M), out
