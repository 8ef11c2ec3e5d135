# SPDX-License-Identifier: GPL-2.0-only
"""An operator removes things while a process holds the devices and traffic runs."""
import pytest

from harness import wait_until
from harness.guest import MAX_GIDS

from ..consumers import qperf
from . import conformance
from .conformance import between

PROMPT_SECONDS = 5
DEVICE = "/sys/class/infiniband/rxe0"

REMOVALS = {
    "kill": None,
    "link": "rdma link del rxe0; rdma link del rxe1",
    "netdev": "ip link del a0",
    "namespace": "ip netns add gone; ip link set a0 netns gone; ip netns del gone",
    "module": "rdma link del rxe1; rdma link del rxe0; rmmod rdma_rxe",
}


def remove(guest, traffic, command):
    if command:
        guest.run(command)
        wait_until(lambda: not guest.exists(DEVICE), "rxe0 to go")
        assert traffic.running, traffic.out
    traffic.kill()
    traffic.wait(check=False)


@pytest.mark.machine(parallel=True)
@pytest.mark.soak
@pytest.mark.parametrize("command", REMOVALS.values(), ids=REMOVALS)
def test_under_traffic(guest, command):
    """Removal returns although the process never lets go."""
    net = guest.switch()
    traffic = conformance.start(guest, between(net), "races/background/*")
    remove(guest, traffic, command)


@pytest.mark.soak
def test_stuck_packets(guest):
    """Packets that sit in a qdisc hold neither their QP, nor the device, nor the module."""
    net = guest.wire()
    net.netem("delay 250s")
    traffic = conformance.start(guest, between(net), "races/background/*")
    remove(guest, traffic, REMOVALS["module"])
    assert "backlog 0b" not in guest.run(["tc", "-s", "qdisc", "show", "dev", net.a.netdev]).out
    net.netem(None)


@pytest.mark.machine(count_instructions=True, cpus=1)
@pytest.mark.parametrize("command", REMOVALS.values(), ids=REMOVALS)
def test_is_prompt(guest, command):
    """Each removal takes under 5 s, with traffic in one direction stuck in a qdisc."""
    guest.write(MAX_GIDS, 1024)
    net = guest.wire()
    # An idle guest's clock leaps, so nothing that is timed may wait for the host's files.
    guest.run("rmmod -V; sleep 0")
    traffic = conformance.start(guest, between(net), "races/background/*")
    net.netem("delay 60s", toward=net.a)
    gone = DEVICE if command else f"/proc/{traffic.pid}/fd/0"
    script = f"{command or f'kill -9 -- -{traffic.pid}'}; while [ -e {gone} ]; do sleep 0.01; done"
    assert guest.seconds_for(script) < PROMPT_SECONDS


@pytest.mark.machine(count_instructions=True, cpus=1)
def test_verbs_are_prompt(guest):
    """Destroying, deregistering and resizing under traffic take under 5 s."""
    conformance.run(guest, (*between(guest.wire()), "-P", str(PROMPT_SECONDS)), "races/re*")


def test_qperf_ends_and_is_killed(guest):
    """qperf deregisters its buffer with work outstanding, or dies holding it."""
    net = guest.wire()
    idle = guest.run(["rdma", "resource"]).out
    for _ in guest.rounds(2):
        qperf.serve(guest)
        assert "bw  =" in qperf.start(guest, net.a.ip, "rc_bw", 1).wait().out
        sent = sent_packets(net)
        assert qperf.start(guest, net.a.ip, "rc_bw", 600,
                           lambda: sent_packets(net) > sent + 1000).running
        guest.kill_processes()
        wait_until(lambda: guest.run(["rdma", "resource"]).out == idle, "every object to go")


def sent_packets(net):
    return net.a.counters()["sent_pkts"] + net.b.counters()["sent_pkts"]
