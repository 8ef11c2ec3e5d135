# SPDX-License-Identifier: GPL-2.0-only
"""An operator removes things while a process holds the devices and traffic runs."""
from harness import test, wait_until

from . import conformance
from .conformance import between

# Seconds. A loaded machine can stall a guest for longer, so only the soak holds us to it.
PROMPT = 5

REMOVALS = {
    "kill": None,
    "link": "rdma link del rxe0; rdma link del rxe1",
    "netdev": "ip link del a0",
    "namespace": "ip netns add gone; ip link set a0 netns gone; ip netns del gone",
    "module": "rdma link del rxe1; rdma link del rxe0; rmmod rdma_rxe",
}


def remove(guest, traffic, command):
    start = guest.uptime()
    if command:
        guest.run(command)
        wait_until(lambda: not guest.exists("/sys/class/infiniband/rxe0"), "rxe0 to go")
        assert traffic.running, traffic.out
    traffic.kill()
    traffic.wait(check=False)
    assert not guest.soak or guest.uptime() - start < PROMPT


@test(sanitize_in_soak=True, cases=REMOVALS, parallel=True)
def under_traffic(guest, command):
    """Removal returns although the process never lets go."""
    net = guest.wire()
    traffic = conformance.start(guest, between(net), "races/background/*")
    remove(guest, traffic, command)


@test(sanitize_in_soak=True)
def stuck_packets(guest):
    """Packets that sit in a qdisc hold neither their QP, nor the device, nor the module."""
    net = guest.wire()
    net.netem("delay 250s")
    traffic = conformance.start(guest, between(net), "races/background/*")
    remove(guest, traffic, REMOVALS["module"])
    assert "backlog 0b" not in guest.run(["tc", "-s", "qdisc", "show", "dev", net.a.netdev]).out
    net.netem(None)


@test(kernel="stock", cost=15)
def qperf_ends_and_is_killed(guest):
    """qperf deregisters its buffer with work outstanding, or dies holding it."""
    net = guest.wire()
    idle = guest.run(["rdma", "resource"]).out
    command = ["qperf", net.a.ip, "-cm1", "-to", "60", "rc_bw", "-t"]
    for _ in range(20 if guest.soak else 2):
        guest.start(["qperf"])
        guest.wait_listening(19765)
        assert "bw  =" in guest.run([*command, "0.2"]).out
        sent = sent_packets(net)
        guest.start([*command, "600"])
        wait_until(lambda: sent_packets(net) > sent + 1000, "traffic")
        guest.kill_processes()
        wait_until(lambda: guest.run(["rdma", "resource"]).out == idle, "every object to go")


def sent_packets(net):
    return net.a.counters()["sent_pkts"] + net.b.counters()["sent_pkts"]
