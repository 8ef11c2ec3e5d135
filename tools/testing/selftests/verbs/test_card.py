# SPDX-License-Identifier: GPL-2.0-only
"""Packets keep their order through a real driver, its qdisc and the receiver's GRO."""
import pytest

# Each size ends in a packet that a batch has no room for, or fills batches with many messages.
STREAMS = (("write", 65536), ("read", 65536), ("send", 65536), ("write", 4096), ("write", 64))


def check_order(guest, net):
    """rdma-load compares the data."""
    guest.start(["rdma-load", "serve", net.a.ip]).wait_for("serving")
    for operation, size in STREAMS:
        out = guest.run(["rdma-load", operation, net.b.ip, net.a.ip, f"size={size}", "warmup=0",
                         "ms=2000"]).out
        assert "finished=1" in out, out
    for end in net.ends:
        assert not end.queue_statistics()["drops"], "the link was not lossless"
    counters = net.counters()
    assert counters["rcvd_batches"], "GRO merged nothing"
    # A busy host can make a timer expire, so duplicates are left to the benchmark.
    for name in ("rcvd_seq_err", "out_of_seq_request", "held_pkts"):
        assert counters[name] == 0, (name, counters)


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="virtio_net", parallel=True)
def test_in_order(guest):
    """On two CPUs, with the default qdisc."""
    check_order(guest, guest.card())


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="virtio_net", parallel=True)
def test_in_order_when_bunched(guest):
    """Packets that were sent many milliseconds apart reach GRO together."""
    net = guest.card()
    for end in net.ends:
        guest.write(f"/sys/class/net/{end.netdev}/gro_flush_timeout", 2_000_000)
        guest.defer(f"echo 0 >/sys/class/net/{end.netdev}/gro_flush_timeout")
    net.netem("limit 100000 slot 2ms 25ms")
    check_order(guest, net)
