# SPDX-License-Identifier: GPL-2.0-only
"""Removing a device never waits for its users, its peer or its queued packets."""
import signal

import pytest

from harness import wait_until

from .util import containers, rping, start_traffic

REMOVALS = {
    "link": "rdma link del rxea",
    "netdev": "ip -n a link del va",
    "module": "rmmod rdma_rxe",
}


@pytest.mark.parametrize("removal", REMOVALS.values(), ids=REMOVALS)
def test_under_traffic(guest, removal):
    """The device goes while stopped processes hold it and its packets wait in a qdisc."""
    a, b = containers(guest)
    processes = start_traffic(a, b)
    a.run("tc qdisc add dev va root netem delay 250s")
    wait_until(lambda: "backlog 0b" not in a.run("tc -s qdisc show dev va").out, "a queued packet")
    for process in processes:
        process.kill(signal.SIGSTOP)

    # Together these allow less than the delay, so removal cannot have waited for the packet.
    guest.run(removal, timeout=100)
    wait_until(lambda: not guest.exists("/sys/class/infiniband/rxea"), "the device to go", 100)
    assert all(process.running for process in processes)


@pytest.mark.machine(parallel=True)
@pytest.mark.soak
@pytest.mark.parametrize("removal", REMOVALS.values(), ids=REMOVALS)
def test_at_full_speed(guest, removal):
    """The device goes in the middle of traffic, and a new one works."""
    a, b = containers(guest)
    processes = start_traffic(a, b)
    guest.run(removal)
    wait_until(lambda: not guest.exists("/sys/class/infiniband/rxea"), "the device to go")
    for process in processes:
        process.kill()
        process.wait(check=False)

    guest.run("ip netns del a; ip netns del b")
    wait_until(lambda: not guest.listdir("/sys/class/infiniband"), "the other device to go")
    guest.load("rdma_rxe")
    rping(*containers(guest))
