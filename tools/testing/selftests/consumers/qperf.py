# SPDX-License-Identifier: GPL-2.0-only
"""qperf over rdma_cm.

Its server names its port first and listens second, so a quick client can be rejected.
"""
from harness import wait_until

PORT = 19765
TOO_EARLY = "icm_no_listener_err"


def serve(guest):
    """Start a server, in place of any other."""
    guest.kill_processes()
    guest.start(["qperf"])
    guest.wait_listening(PORT)


def start(guest, ip, name, seconds, is_under_way=lambda: False):
    """Return a client once it has ended or is under way. One that came too early is replaced."""
    guest.trace(f"ib_cma:{TOO_EARLY}")
    while True:
        early = guest.read_trace().count(TOO_EARLY)
        client = guest.start(["qperf", ip, "-cm1", "-to", "60", "-t", str(seconds), name])
        wait_until(lambda: not client.running or is_under_way(), f"qperf's {name}")
        if client.running or guest.read_trace().count(TOO_EARLY) == early:
            return client
        serve(guest)
