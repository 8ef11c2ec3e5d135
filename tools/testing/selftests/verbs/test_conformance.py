# SPDX-License-Identifier: GPL-2.0-only
"""The suites of rxe-conformance, each on the network that it needs.

Those that misbehave or race always run under the sanitizers.
"""
import pytest

from harness import build
from harness.topology import GIDS

from ..rxe.util import refused
from . import conformance
from .conformance import between, scripted_peer

MOVES_DATA = ("data/*", "model/mix/*", "datagram/*")
ONE_OF_EACH = ("data/mtu_1024/*", "data/sges/*", "model/mix/everything", "datagram/*")
RHYTHM = "responder/acknowledges_at_once_*"
HOLDING = "congestion/timed/held_packets_*"
LINKS = ("local", "udp")
ON_ONE = {
    "copy": ("copy/*",),
    "data": MOVES_DATA,
    "rules": ("errors/*", "queues/*", "states/*", "regions/*", "windows/*", "diagnostics/*"),
    "observe": ("observe/*",),
    "paging": ("paging/*", "!*/timed/*"),
    "hardening": ("isolation/*", "scribble/*", "races/*", "!*/background/*"),
}


def test_data(guest):
    """Bytes compared for every operation around packet and batch boundaries."""
    net = guest.wire(mtu=9000)
    conformance.run(guest, between(net), *MOVES_DATA)
    assert net.a.tx_packets() > 1000, "the traffic did not cross the wire"
    assert net.a.counters()["sent_batches"] and net.b.counters()["rcvd_batches"]


@pytest.mark.parametrize("case", ["ipv6", "one_device", "one_device_ipv6"])
def test_data_elsewhere(guest, case):
    """The same over IPv6, and between QPs of one device."""
    net = guest.wire(mtu=9000)
    options = ("-a", net.a.dev) if "one_device" in case else between(net)
    options += ("-6",) if "ipv6" in case else ()
    conformance.run(guest, options, *ONE_OF_EACH)


def one_device(guest, link):
    net = guest.host(mtu=9000)
    guest.write(f"/sys/class/infiniband/{net.a.dev}/shortcuts", int(link == "local"))
    return between(net)


@pytest.mark.machine(parallel=True)
@pytest.mark.parametrize("case", [
    pytest.param((link, part), id=f"{link}-{part}") for link in LINKS for part in ON_ONE])
def test_on_one_device(guest, case):
    """Every suite that needs no second device, over each link that a device has to itself."""
    link, part = case
    options = one_device(guest, link)
    if part == "paging":
        options += conformance.scratch_file_system(guest)
    if part == "rules":
        guest.dynamic_debug("module rdma_rxe +p")
    # Through IP, what resumes on another CPU after a page fault can overtake, and UC drops that.
    left_out = ["!copy/on_demand_at_both_ends/uc"] * (case == ("udp", "copy"))
    conformance.run(guest, options, *ON_ONE[part], *left_out)


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
@pytest.mark.timeout(1800)
def test_without_diagnostics(guest):
    """The module builds with DIAG=0, has no debugfs directory, and conforms over both links."""
    guest.insmod(build.provider_without_diagnostics(guest.kernel), f"max_gids={GIDS}")
    assert not guest.exists("/sys/kernel/debug/rdma_rxe")
    refused(guest, ["why"], 1, "was built without diagnostics")
    net = guest.wire(mtu=9000)
    guest.dynamic_debug("module rdma_rxe +p")
    for options in (between(net), ("-a", net.a.dev)):
        conformance.run(guest, options, *ONE_OF_EACH, *ON_ONE["rules"])
    conformance.run(guest, ("-a", net.a.dev), *ON_ONE["copy"])
    guest.dynamic_debug("module rdma_rxe -p")
    conformance.run(guest, scripted_peer(guest), "responder/*", "requester/*", "drops/*",
                    f"!{RHYTHM}")


def test_data_checked_by_icrc(guest):
    """Over veth, a receiver takes batches on trust unless it is told not to."""
    net = guest.wire(mtu=9000)
    for end in net.ends:
        guest.write(f"/sys/class/infiniband/{end.dev}/shortcuts", 0)
    conformance.run(guest, between(net), *ONE_OF_EACH)
    counters = net.counters()
    assert counters["rcvd_batches"] and not counters["drop_bad_icrc"], counters


def test_multicast_between_hosts(guest, peer):
    """A group's datagram reaches a member in another guest, in IPv4 and IPv6."""
    net = guest.connect(peer)
    # The NIC's filter follows a join at a time of its own, and a datagram is sent only once.
    peer.run(["ip", "link", "set", net.b.netdev, "allmulticast", "on"])
    peer.defer(["ip", "link", "set", net.b.netdev, "allmulticast", "off"])
    options = conformance.through_server(net.a, net.b)
    for family in ((), ("-6",)):
        conformance.run(guest, options + family, "datagram/multicast_reaches_the_far_end")


@pytest.mark.machine(parallel=True)
@pytest.mark.parametrize("name", ["errors", "queues", "states", "regions", "windows", "observe"])
def test_suite(guest, name):
    """Suites that need two devices."""
    conformance.run(guest, between(guest.switch()), f"{name}/*")


@pytest.mark.kernel("debug")
@pytest.mark.machine(parallel=True)
@pytest.mark.soak
@pytest.mark.parametrize("name", ["isolation", "scribble", "races"])
def test_hardening(guest, name):
    """A process that misbehaves, or races with itself."""
    conformance.run(guest, between(guest.switch()), f"{name}/*", "!*/background/*")


def test_diagnostics(guest):
    """Each failure has its errno or status, error line, detail line and trace event."""
    net = guest.wire()
    guest.dynamic_debug("module rdma_rxe +p")
    conformance.run(guest, between(net), "diagnostics/*")


def test_paging(guest):
    """On-demand paging, explicit and implicit."""
    conformance.run(guest, between(guest.switch()) + conformance.scratch_file_system(guest),
                    "paging/*", "!*/timed/*")


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=12)
def test_invalidation(guest):
    """Streams on the other CPUs do not keep a process from changing its mappings."""
    conformance.run(guest, (*between(guest.wire()), "-P", "1"), "paging/timed/*")


def test_memory(guest):
    """Whatever a process can map, pinned and on demand. test_persistent.py has DAX."""
    left_out = ["!*/dax"]
    if not guest.exists("/sys/kernel/mm/transparent_hugepage"):
        left_out.append("!*/thp")
        guest.skipped["memory/kind/thp"] = "this kernel has no transparent huge pages"
    conformance.run(guest, between(guest.switch()), "memory/*", *left_out)


@pytest.mark.parametrize("name", ["responder", "requester", "drops", "congestion"])
def test_scripted(guest, name):
    """Suites that face the scripted peer."""
    conformance.run(guest, scripted_peer(guest), f"{name}/*", f"!{RHYTHM}", f"!{HOLDING}")


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
def test_prompt_acks(guest):
    """An ACK is not delayed if it was asked for, or if messages are few."""
    conformance.run(guest, (*scripted_peer(guest), "-P", "5"), RHYTHM)


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
def test_held_packets(guest):
    """They are bounded and quickly found, and no QP takes the share of those that come later."""
    conformance.run(guest, (*scripted_peer(guest), "-P", "5"), HOLDING)


@pytest.mark.kernel("stock")
def test_no_case_goes_missing(guest):
    """A glob that matches nothing is a failure, and so is a skip that the kernel does not force."""
    options = scripted_peer(guest)
    for glob, complaint in (("responder/renamed", "no case matches responder/renamed"),
                            (RHYTHM, "after_a_pause was skipped")):
        try:
            conformance.run(guest, options, "responder/acknowledges_on_request", glob)
        except AssertionError as error:
            assert complaint in str(error), error
        else:
            raise AssertionError(f"{glob} passed")

    flush = "responder/placement_requests_get_empty_read_responses"
    conformance.run(guest, (*options, "-F"), "responder/acknowledges_on_request", flush)
    assert guest.skipped.pop(flush) == "the kernel has no FLUSH"


@pytest.mark.kernel("debug")
@pytest.mark.soak
@pytest.mark.parametrize("name", ["violation", "deregister", "mutate"])
def test_hostile_peer(guest, name):
    """A scripted peer that breaks the rules, or falls silent at the worst moment."""
    conformance.run(guest, scripted_peer(guest), f"{name}/*")


def test_scripted_ipv6(guest):
    """What depends on the IP version, against the scripted peer."""
    conformance.run(guest, (*scripted_peer(guest), "-6"), "requester/wire_format/*",
                    "responder/*batch*", "drops/*icrc", "drops/*stranger", "drops/*destination",
                    "congestion/mark_*", "congestion/ecn_*", "mutate/in_batches/*")


def test_independence(guest):
    """An idle QP has no timer, and no QP starves another."""
    conformance.run(guest, between(guest.wire()), "scale/idle_qp_has_*", "scale/glutton_*")


@pytest.mark.kernel("stock")
def test_idle_qp_memory(guest):
    """An idle QP takes at most 4 KiB."""
    conformance.run(guest, between(guest.wire()), "scale/idle_qp_costs_*")


@pytest.mark.kernel("debug")
@pytest.mark.soak
def test_allocation(guest):
    """Each allocation of each verb fails in turn, and then some on the data path."""
    conformance.run(guest, between(guest.wire()), "allocation/*")


@pytest.mark.kernel("debug")
@pytest.mark.machine(parallel=True)
@pytest.mark.on_request
def test_lock_statistics(guest):
    """Two QPs on two CPUs share no lock."""
    conformance.run(guest, between(guest.wire()), "scale/two_cpus_*")


@pytest.mark.kernel("stock")
@pytest.mark.soak
def test_churn(guest):
    """Connections leave no object and no slab behind. KASAN's quarantine would hide that."""
    conformance.run(guest, between(guest.wire()), "churn/cycles_*")


@pytest.mark.kernel("stock")
@pytest.mark.machine(memory=512)
@pytest.mark.soak
def test_small_guest(guest):
    """Refusals are quick and floods are bounded when memory is short."""
    conformance.run(guest, between(guest.wire()) + scripted_peer(guest),
                    "limits/queue_larger_than_memory", "limits/rings_*", "limits/locked_memory",
                    "mutate/junk_flood_*", "churn/request_flood_*")


def test_limits(guest):
    """Advertised limits, cgroup charging, and a flood of connection requests."""
    # Undo the harness's saving.
    guest.unload("rdma_rxe")
    guest.load("rdma_rxe")
    conformance.run(guest, between(guest.wire()), "limits/*", "churn/request_flood_*")
