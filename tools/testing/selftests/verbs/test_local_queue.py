# SPDX-License-Identifier: GPL-2.0-only
"""We never overrun a queue on the sender's own netdev, whatever the service."""
import pytest

# In Mbit/s: well below what the guest can send, so that the queue fills.
RATE = 400
MIB = 1 << 20
BURSTS = {
    "uc": ("uc", f"size={4 * MIB}", "count=4"),
    "uc_16_qps": ("uc", f"size={MIB}", "count=16", "qps=16"),
    # Each of these flows gets what two of 16 do if fq_codel hashes them to one queue.
    "uc_32_qps": ("uc", f"size={MIB // 2}", "count=32", "qps=32"),
    "ud": ("ud", "size=1024", "count=8000"),
    "ud_16_qps": ("ud", "size=1024", "count=8000", "qps=16"),
    "read": ("read", f"size={4 * MIB}", "count=4"),
    "read_16_qps": ("read", f"size={MIB}", "count=16", "qps=16"),
}


def check_nothing_lost(guest, queue, burst):
    """burst-load compares the data of each message that arrives."""
    service, *settings = burst
    net = guest.wire()
    net.b.shape(RATE, queue)
    result = guest.run(["burst-load", service, net.b.ip, net.a.ip, *settings])
    statistics = net.b.queue_statistics()
    assert "finished=1\nlost=0\nfaults=0\n" in result.out, (result, statistics)
    assert not statistics["drops"], statistics
    assert statistics["overlimits"], "the shaper never held a packet back"


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
@pytest.mark.parametrize("burst", BURSTS.values(), ids=BURSTS)
def test_pfifo(guest, burst):
    """A queue that drops what does not fit."""
    check_nothing_lost(guest, "pfifo limit 1000", burst)


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
@pytest.mark.parametrize("burst", BURSTS.values(), ids=BURSTS)
def test_fq_codel(guest, burst):
    """A queue that drops what has waited too long, and does not tell the sender."""
    check_nothing_lost(guest, "fq_codel", burst)
