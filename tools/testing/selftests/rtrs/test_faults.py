# SPDX-License-Identifier: GPL-2.0-only
"""Allocation failures, teardown races, churn and stalls."""

import contextlib
import random
import re

import pytest

from harness import kunit, wait_until
from harness.faults import Allocator, module_text

from .util import CLIENT, SERVER, User, resources, route, set_parameter

# Writes to the paths' trigger files at random, and adds paths, whatever comes of it.
OPERATOR = r"""
my ($seed, @routes) = @ARGV;
srand $seed;
$| = 1;
while (1) {
    my @files = (glob("/sys/class/rtrs-*/s/paths/*/{disconnect,reconnect,remove_path,stats/rdma}"),
                 ("/sys/class/rtrs-client/s/add_path") x 3);
    my $name = $files[rand @files];
    if (open(my $file, ">", $name)) {
        syswrite($file, $name =~ /add_path/ ? $routes[rand @routes] : "1") and print "done\n";
    }
    select(undef, undef, undef, rand 0.2);
}
"""


@pytest.mark.kernel("debug")
@pytest.mark.soak
@pytest.mark.timeout(3000)
def test_allocation_failures(guest):
    """Each allocation of a connect fails in turn: RTRS's own, and in a soak the core's too."""
    net = guest.wire()
    user = User(guest, "max_chunk_size=8192", depth=1)
    set_parameter(guest, "rtrs_client", "max_io_connections", 1)
    guest.trace("rtrs:rtrs_mr_alloc_failed")
    failures = []

    def connect():
        try:
            user.open(route(net), attempts=0)
        except OSError as error:
            failures.append(error.errno)
        else:
            user.do("close")
        wait_until(lambda: not guest.listdir(SERVER) and not user["sessions"], "the server's end")

    text = module_text(guest, "rtrs_(core|client|server)")
    # First, while the server has no spare buffer for its one chunk.
    pages = Allocator(guest, "fail_page_alloc", 8)
    pages.fail(text)
    connect()
    pages.stop()
    assert failures
    failures.clear()
    for _ in Allocator(guest, "failslab", 12 if guest.soak else 8).walk(text):
        connect()
    assert len(failures) >= 20, failures
    assert "rtrs_mr_alloc_failed" in guest.read_trace()

    user.open(route(net))
    user.do("io", count=2)
    user.do("close")
    wait_until(lambda: not resources(guest), "every RDMA object to be freed")


@pytest.mark.kernel("debug")
def test_device_failures(guest, report_cases):
    """RTRS's KUnit cases. The failures that only they can provoke each have a trace event."""
    guest.load("rtrs_core")
    guest.trace("rtrs")
    report_cases(kunit.run_module(guest, "rtrs_kunit"))
    trace, log = guest.read_trace(), guest.dmesg()
    assert "rtrs_dma_map_failed: kunit: asked=0 mapped=0\n" in trace
    assert "rtrs_mr_dereg_failed: kunit: rkey=0x1234 err=-16\n" in trace
    assert "rtrs_mr_translate_failed: kunit: id=2 status=-14\n" in trace
    assert "cannot map 0 segments" in log and "key 0x1234: -EBUSY" in log


@pytest.mark.kernel("debug")
@pytest.mark.machine(parallel=True)
@pytest.mark.soak
@pytest.mark.timeout(3000)
def test_teardown_races(guest):
    """Operators, device removal, closing and unloading, all at once under traffic."""
    rng = random.Random(guest.seed)
    nets = [guest.switch(index=i) for i in (0, 1)]
    routes = [route(net) for net in nets]
    user = User(guest, "max_chunk_size=8192", depth=4)
    operators = [guest.start(["perl", "-e", OPERATOR, guest.seed + i, *routes]) for i in (0, 1)]

    def operations():
        return sum(operator.out.count("done") for operator in operators)

    def opened():
        with contextlib.suppress(OSError):
            return user.open(*routes)

    for _ in guest.rounds(2):
        wait_until(opened, "an open that the operators leave alone")
        goal = operations() + 12
        while operations() < goal:
            # It fails whenever no path is left; the test user checks that it does so once.
            with contextlib.suppress(ConnectionAbortedError):
                user.do("io", count=40, depth=4)
        net = rng.choice(nets)
        end = rng.choice((net.a, net.b))
        removal = guest.start(["rdma", "link", "del", end.dev])
        user.do("close")
        removal.wait()
        guest.add_link(end.dev, end.netdev, end.ip)

    wait_until(opened, "an open that the operators leave alone")
    guest.unload("rtrs_test_user")
    assert not guest.listdir(CLIENT) and not guest.listdir(SERVER) and not resources(guest)
    assert all(operator.running for operator in operators)


def slab_kib(guest):
    guest.write("/proc/sys/vm/drop_caches", "3")
    return int(re.search(r"SUnreclaim: +(\d+)", guest.read("/proc/meminfo"))[1])


@pytest.mark.kernel("stock")
@pytest.mark.soak
@pytest.mark.timeout(7200)
def test_churn(guest):
    """One name is opened again as soon as it is closed, and nothing piles up."""
    net = guest.wire()
    user = User(guest, "max_chunk_size=8192", depth=4)
    guest.write("/sys/kernel/rcu_expedited", "1")
    guest.defer(lambda: guest.write("/sys/kernel/rcu_expedited", "0"))

    def cycle(count):
        for _ in range(count):
            user.open(route(net))
            user.do("io")
            user.do("close")
        user.wait("sessions", 0)
        wait_until(lambda: not resources(guest), "every RDMA object to be freed")

    cycle(10)
    before = slab_kib(guest)
    cycle(10000 if guest.soak else 100)
    wait_until(lambda: slab_kib(guest) < before + 1024, "slab use to fall back")
