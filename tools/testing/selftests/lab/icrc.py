# SPDX-License-Identifier: GPL-2.0-only
"""Checks the ICRCs of a capture with scapy, which shares no code with the provider."""
import struct
import zlib

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

SEND, WRITE, READ_RESPONSE = {0, 1, 2}, {6, 7, 8}, {13, 14, 15}
READ_REQUEST, ACKNOWLEDGE, UD_SEND = 12, 17, 100
RC_STREAMS = SEND | WRITE | READ_RESPONSE | {READ_REQUEST, ACKNOWLEDGE}


def icrc_over_ipv6(datagram):
    """Debian's scapy computes only IPv4's, so here it masks the fields and zlib sums them."""
    masked = IPv6(datagram)
    masked.tc, masked.fl, masked.hlim, masked[UDP].chksum = 0xff, 0xfffff, 0xff, 0xffff
    masked[BTH].fecn, masked[BTH].becn, masked[BTH].resv6 = 1, 1, 0x3f
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + bytes(masked)[:-4]))


def checked_opcodes(capture, end):
    """The opcodes of the RoCE packets from this end, all of whose ICRCs are right."""
    opcodes = set()
    for number, frame in enumerate(capture.packets(), 1):
        if UDP not in frame or frame[UDP].dport != 4791 or frame[1].src not in (end.ip, end.ip6):
            continue
        sent = frame.original[14:14 + (frame[IP].len if IP in frame else 40 + frame[IPv6].plen)]
        assert len(sent) <= 1500, f"frame {number} is a whole batch"
        icrc = frame[BTH].compute_icrc(None) if IP in frame else icrc_over_ipv6(sent)
        assert icrc == sent[-4:], f"frame {number}: {sent.hex()}"
        opcodes.add(frame[BTH].opcode)
    return opcodes
