# SPDX-License-Identifier: GPL-2.0-only
"""Two guests, ours and mainline's, with scapy checking each ICRC that we send."""
import pytest

from .icrc import ACKNOWLEDGE, RC_STREAMS, SEND, UD_SEND, checked_opcodes
from .stock_tools import perftest, pingpong, rping

ROLES = ["client", "server"]


def server_and_client(net, role):
    return (net.a, net.b) if role == "server" else (net.b, net.a)


@pytest.mark.peer("mainline")
@pytest.mark.parametrize("role", ROLES)
def test_verbs(guest, peer, role):
    """Stock tools, with our end in this role."""
    net = guest.connect(peer)
    server, client = server_and_client(net, role)
    with net.capture() as capture:
        pingpong(server, client, "rc", "-s", 20001, iterations=10)
        pingpong(server, client, "ud", "-s", 1000, iterations=10)
        rping(server, client, size=30000, count=3)
        for operation in ("send", "write", "read"):
            perftest(server, client, f"ib_{operation}_bw", iterations=5)
    with net.capture() as capture6:
        pingpong(server, client, "rc", "-s", 20001, ipv6=True, iterations=10)
        rping(server, client, ipv6=True, size=30000, count=3)

    # rping's server reads and writes, and so does perftest's client.
    assert checked_opcodes(capture, net.a) >= RC_STREAMS | {UD_SEND}
    assert checked_opcodes(capture6, net.a) >= SEND | {ACKNOWLEDGE, UD_SEND}
    if guest.provider == "ours":
        assert all(count == 0 for name, count in net.a.counters().items() if "icrc" in name)
