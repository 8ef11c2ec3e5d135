# SPDX-License-Identifier: GPL-2.0-only
"""Measures how long RTRS takes to fail over from one of two paths, and to reconnect it."""
from harness import wait_until
from harness.guest import Guest
from harness.topology import Net

from .cases import Case
from .registration import CONTROL

SESSION = "/sys/class/rtrs-client/bench"
# These are seconds. In the longest outage, the reconnect delay reaches its maximum.
OUTAGES = (0, 4, 13)


def worst_seconds(guest: Guest, net: Net, case: Case) -> float:
    routes = [f"ip:{wire.a.ip}@ip:{wire.b.ip}" for wire in (net, guest.wire(index=1))]
    guest.load("rtrs_server")
    guest.load_test_module("rtrs/user")
    guest.write(CONTROL, "listen port=4000")
    guest.write(CONTROL, f"open name=bench port=4000 path={routes[0]} path={routes[1]}")
    guest.write(f"{SESSION}/mpath_policy", "round-robin")

    def set_working(working: bool) -> None:
        if "port" in case.operation:
            net.a.set_link(working)
        else:
            net.netem(None if working else "loss 100%")

    def connected() -> bool:
        return guest.read(f"{SESSION}/paths/{routes[0]}/state") == "connected\n"

    times = []
    times_return = case.operation.startswith("back")
    for outage in OUTAGES:
        guest.write(CONTROL, "io count=8 depth=8")
        start = guest.uptime()
        set_working(False)
        guest.write(CONTROL, "io count=8 depth=8")
        left = guest.uptime() - start
        wait_until(lambda: not connected(), "the path to be left")
        guest.run(["sleep", outage if times_return else 0])
        start = guest.uptime()
        set_working(True)
        wait_until(connected, "the path to come back")
        times.append(guest.uptime() - start if times_return else left)
    return max(times)
