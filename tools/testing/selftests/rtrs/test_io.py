# SPDX-License-Identifier: GPL-2.0-only
"""Requests through the kernel API, with their data compared."""

import errno
import signal

import pytest

from harness import wait_until

from .util import (CLIENT, KEY_MODES, PORT, SERVER, Path, User, fails, resources, route,
                   set_parameter)

MAX_IO = 131072 - 4096


def every_shape(user):
    for size in (0, 1, 4095, 4096, 4097, 7 * 4096, 7 * 4096 + 1, MAX_IO):
        for reads in (0, 100):
            user.do("io", size=size, reads=reads, count=2, depth=2)
    user.do("io", size=MAX_IO, segment=MAX_IO, offset=123, count=6)
    user.do("io", size=4096, segment=700, offset=9, count=4, depth=4, reads=0)
    user.do("io", admin=1, count=8, depth=4)


@pytest.mark.parametrize("mode", KEY_MODES.values(), ids=KEY_MODES)
def test_data(guest, mode):
    """Sizes around each limit; then enough requests to wrap the keys and the queues."""
    net = guest.wire()
    user = User(guest, mode)
    path, = user.open(route(net))
    assert (user["queue_depth"], user["max_io_size"]) == (16, MAX_IO)
    every_shape(user)
    user.do("io", size=100, count=300)
    user.do("io", size=4097, count=300, depth=16, more=1)
    assert user["served"] == user["completed"] == path.requests
    assert path.numbers("stats/reconnects") == [0, 0]
    assert net.a.tx_packets() > 300

    user.do("close")
    user.wait("sessions", 0)
    wait_until(lambda: not resources(guest), "every RDMA object to be freed")


@pytest.mark.parametrize("mode", KEY_MODES.values(), ids=KEY_MODES)
def test_plain_protocol(guest, mode):
    """Without packed messages, the I/O connections use the plain protocol too."""
    user = User(guest, mode)
    set_parameter(guest, "rtrs_client", "packed_messages", "N")
    path, = user.open(route(guest.wire()))
    every_shape(user)
    user.do("io", size=100, count=300, depth=16, more=1)
    assert user["served"] == user["completed"] == path.requests
    assert path.numbers("stats/reconnects") == [0, 0]


@pytest.mark.kernel("stock")
@pytest.mark.provider("mainline")
@pytest.mark.parametrize("mode", KEY_MODES.values(), ids=KEY_MODES)
def test_on_mainline_provider(guest, mode):
    """RTRS needs nothing that only our provider has."""
    net = guest.wire()
    # veth reorders when a sender changes CPU. That provider then retransmits, and in
    # Linux 6.1 it fails the QP by running a registration again.
    for end in (net.a, net.b):
        guest.write(f"/sys/class/net/{end.netdev}/queues/rx-0/rps_cpus", "1")
    user = User(guest, mode)
    path, = user.open(route(net))
    every_shape(user)
    path.pull("reconnect")
    user.do("io", count=600, depth=16)
    assert path.numbers("stats/reconnects") == [1, 0]


@pytest.mark.parametrize("packed", ["Y", "N"], ids=["packed", "plain"])
def test_beyond_the_send_queue(guest, packed):
    """More requests and responses than a send queue or the credits allow wait their turn."""
    net = guest.wire()
    user = User(guest, "max_chunk_size=8192", depth=700)
    set_parameter(guest, "rtrs_client", "max_io_connections", 1)
    set_parameter(guest, "rtrs_client", "packed_messages", packed)
    path, = user.open(route(net))
    net.netem("delay 200ms limit 10000")
    stream = user.start("io", size=64, reads=100, count=700, depth=700, park=1)
    user.wait("parked", 700)
    assert path.numbers("stats/rdma")[4] == 700
    user.do("release")
    stream.wait()
    assert path.numbers("stats/reconnects") == [0, 0]


def test_large_chunks(guest):
    """The largest request follows the server's chunk size."""
    user = User(guest, "max_chunk_size=1048576", depth=2)
    user.open(route(guest.wire(), ipv6=True))
    assert user["max_io_size"] == 1048576 - 4096
    for reads in (0, 100):
        user.do("io", size=user["max_io_size"], reads=reads)


def test_gaps(guest):
    """SG_GAPS takes any segments. Forced to MEM_REG, the same request is refused and traced."""
    net = guest.wire()
    user = User(guest)
    gapped = {"size": 20 * 700, "segment": 700, "offset": 9}
    path, = user.open(route(net))
    for reads in (0, 100):
        user.do("io", reads=reads, **gapped)

    set_parameter(guest, "rtrs_core", "force_mem_reg", "Y")
    path.pull("reconnect")
    every_shape(user)
    guest.trace("rtrs:rtrs_mr_map_sg_failed")
    for _ in range(30):
        with fails(errno.EINVAL):
            user.do("io", reads=100, **gapped)
    assert guest.read_trace().count("asked=20 mapped=1\n") == 30
    assert 0 < guest.dmesg().count("could register only 1 of 20 segments") < 30


def test_errors(guest):
    """What the caller gets for each kind of bad request, and for each status."""
    net = guest.wire()
    user = User(guest)
    for name in ("a/b", "a.b", "x" * 255, ""):
        with fails(errno.EINVAL):
            user.open(route(net), name=name)
    with fails(errno.EINVAL):
        user.open()
    with fails(errno.EEXIST):
        user.open(route(net), route(net))
    path, = user.open(route(net), name="x" * 254)
    with fails(errno.EEXIST):
        user.open(route(net), name="x" * 254, id=1)

    with fails(errno.EMSGSIZE):
        user.do("io", size=MAX_IO + 1)
    with fails(errno.EMSGSIZE):
        user.do("io", oversized=1)
    for status, seen in ((-errno.ENOSPC, errno.ENOSPC), (-511, 511), (-512, errno.EIO),
                         (-524, errno.EIO), (1, errno.EIO)):
        for reads in (0, 100):
            with fails(seen):
                user.do("io", status=status, reads=reads)

    path.pull("disconnect")
    with fails(errno.ECONNABORTED):
        user.do("io")
    assert (user["down"], user["up"]) == (1, 0)


def test_permits(guest):
    """With every permit taken: no wait, a killable wait and a plain one."""
    user = User(guest, depth=1)
    user.open(route(guest.wire()))
    holder = user.start("io", park=1)
    user.wait("parked", 1)
    with fails(errno.EBUSY):
        user.do("io", wait=0)

    def waiting(kind):
        process = user.start("io", wait=kind)
        wait_until(lambda: ") D " in guest.read(f"/proc/{process.pid}/stat") and
                   "rtrs_clt" in guest.read(f"/proc/{process.pid}/wchan"), "a wait for a permit")
        return process

    killable, patient = waiting(2), waiting(1)
    killable.kill(signal.SIGKILL)
    killable.wait(check=False)
    assert patient.running
    user.do("release")
    holder.wait()
    patient.wait()
    assert user["served"] == 2


def test_polled(guest):
    """Polled requests use the poll queue's connection, also on a path that is added later."""
    first, second = guest.wire(), guest.wire(index=1)
    user = User(guest)
    path, = user.open(route(first), poll=1)
    guest.write("/sys/class/rtrs-client/s/add_path", route(second))
    guest.trace("rtrs:rtrs_srv_request")
    with user.traffic(polled=1):
        path.pull("remove_path")
    lines = [line for line in guest.read_trace().splitlines() if "rtrs_srv_request:" in line]
    assert all(" cid=3 " in line for line in lines), lines
    assert route(second) in lines[-1]


def test_expiry_and_close(guest):
    """A request that the server sits on can be given up, and does not hold up a close."""
    net = guest.wire()
    user = User(guest)
    path, = user.open(route(net))
    user.do("io")
    user.do("expire")
    assert path.connected and path.numbers("stats/reconnects") == [0, 0]

    stuck = user.start("io", park=1)
    user.wait("parked", 1)
    user.do("expire")
    assert stuck.wait(check=False).status == errno.ETIMEDOUT
    user.wait("up", 1)
    user.do("release")

    stuck = user.start("io", park=1, count=4, depth=4)
    user.wait("parked", 4)
    user.do("close")
    assert stuck.wait(check=False).status == errno.ECONNABORTED
    wait_until(lambda: not resources(guest), "the server to let go of the device")
    assert user["sessions"] == 1
    user.do("release")
    user.wait("sessions", 0)


@pytest.mark.kernel("debug")
@pytest.mark.parametrize("kind", ["inline", "registered"])
def test_abandoned_read(guest, kind):
    """Its buffer is freed before the data comes, so KASAN sees any late write to it."""
    user = User(guest)
    path, = user.open(route(guest.wire()))
    read = user.start("io", reads=100, park=1, size=4096 if kind == "inline" else 8192)
    user.wait("parked", 1)
    user.do("abandon")
    assert read.wait(check=False).status == errno.ETIMEDOUT
    assert guest.read(f"{CLIENT}/s/stale_requests") == "1\n"
    user.do("release")
    wait_until(lambda: guest.read(f"{CLIENT}/s/stale_requests") == "0\n", "the late response")
    user.do("io", count=16, depth=16)
    assert user["completed"] == 17 and path.numbers("stats/reconnects") == [0, 0]


def test_several_servers(guest):
    """Two ports at once, and a port in use is reported."""
    net = guest.wire()
    user = User(guest)
    with fails(errno.EADDRINUSE):
        user.do("listen", port=PORT)
    user.do("listen", port=PORT + 1)
    user.open(route(net), name="one")
    user.open(route(net), name="two", port=PORT + 1, id=1)
    user.do("io")
    user.do("io", id=1)
    assert [Path(guest, route(net), name, SERVER).requests for name in ("one", "two")] == [1, 1]
