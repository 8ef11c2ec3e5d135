# SPDX-License-Identifier: GPL-2.0-only
"""Short streams of rdma-load, which compares the data, and what the stack does with them."""
import re
from contextlib import contextmanager

CHECKSUM_NONE, CHECKSUM_PARTIAL = 0, 3
OPERATIONS = ("write", "read", "send")


def serve(guest, *addresses, prefix=()):
    for address in addresses:
        guest.start([*prefix, "rdma-load", "serve", address]).wait_for("serving")


def stream(guest, source, target, *settings, operations=OPERATIONS, prefix=()):
    """At least two messages of each kind. They end in a short packet."""
    for operation in operations:
        out = guest.run([*prefix, "rdma-load", operation, source, target, "size=30001", "depth=2",
                         "signal=1", "warmup=0", "ms=20", *settings]).out
        assert "finished=1" in out, out


def switch(net, name, value):
    for end in net.ends:
        end.guest.write(f"/sys/class/infiniband/{end.dev}/{name}", value)


def firewall(guest, hook, rule):
    guest.run(f"nft 'add table inet test; add chain inet test {hook} "
              f"{{ type filter hook {hook} priority 0; }}; "
              f"add rule inet test {hook} udp dport 4791 {rule}'")
    guest.defer("nft flush ruleset")


@contextmanager
def handed_to(guest, netdev):
    """Gives the kinds of long skb that the driver got, as (is a batch, ip_summed)."""
    kinds = set()
    guest.trace("net:net_dev_start_xmit")
    guest.write("/sys/kernel/tracing/trace", "")
    yield kinds
    for summed, length, each in re.findall(
            rf"dev={netdev} .* ip_summed=(\d) len=(\d+) .* gso_size=(\d+)", guest.read_trace()):
        # The First of a message goes alone, and may have no checksum.
        if int(each) or int(length) in (1082, 1102):
            kinds.add((int(each) > 0, int(summed)))
