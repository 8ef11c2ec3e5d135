# SPDX-License-Identifier: GPL-2.0-only
"""Reads RoCEv2 frames from a packet socket, and writes them to a pcap file."""
import ctypes
import errno
import socket
import struct
from dataclasses import dataclass
from typing import BinaryIO, Iterator

from .devices import ROCE_PORT

ETH_P_ALL, ETH_HLEN, UDP_HLEN = 3, 14, 8
SOL_PACKET, PACKET_STATISTICS, PACKET_VNET_HDR = 263, 6, 15
SO_ATTACH_FILTER, SO_RCVBUFFORCE, SO_TIMESTAMPNS = 26, 33, 35
BUFFER_BYTES = 128 << 20
LONGEST = 1 << 17
# struct virtio_net_hdr. Only gso_size is used.
VNET_HEADER = struct.Struct("=4xH4x")
TIMESPEC = struct.Struct("@ll")
# "udp dst port 4791" in classic BPF: code, jump if true, jump if false, operand.
FILTER = ((0x28, 0, 0, 12), (0x15, 0, 4, 0x86dd), (0x30, 0, 0, 20), (0x15, 0, 9, 17),
          (0x28, 0, 0, 56), (0x05, 0, 0, 5), (0x15, 0, 6, 0x0800), (0x30, 0, 0, 23),
          (0x15, 0, 4, 17), (0xb1, 0, 0, 14), (0x48, 0, 0, 16), (0x15, 0, 1, ROCE_PORT),
          (0x06, 0, 0, LONGEST), (0x06, 0, 0, 0))


@dataclass
class Frame:
    nanoseconds: int
    netdev: str
    outgoing: bool
    data: bytes

    def source(self) -> bytes:
        """Return the source address in the format of a GID."""
        if is_ipv4(self.data):
            return bytes(10) + b"\xff\xff" + self.data[26:30]
        return self.data[22:38]


def is_ipv4(frame: bytes) -> bool:
    return frame[12:14] == b"\x08\x00"


def ip_checksum(header: bytes) -> int:
    return 0xffff - (int.from_bytes(header, "big") % 0xffff or 0xffff)


def split(batch: bytes, size: int) -> Iterator[bytes]:
    """Split a GSO or GRO batch into the packets that it stands for."""
    udp = ETH_HLEN + (4 * (batch[ETH_HLEN] & 15) if is_ipv4(batch) else 40)
    first_id, = struct.unpack_from("!H", batch, 18)
    for index, offset in enumerate(range(udp + UDP_HLEN, len(batch), size)):
        frame = bytearray(batch[:udp + UDP_HLEN] + batch[offset:offset + size])
        struct.pack_into("!HH", frame, udp + 4, len(frame) - udp, 0)
        if is_ipv4(batch):
            struct.pack_into("!HH", frame, 16, len(frame) - ETH_HLEN, (first_id + index) & 0xffff)
            struct.pack_into("!H", frame, 24, 0)
            struct.pack_into("!H", frame, 24, ip_checksum(frame[ETH_HLEN:udp]))
        else:
            struct.pack_into("!H", frame, 18, len(frame) - udp)
        yield bytes(frame)


class Tap(socket.socket):
    """A packet socket that captures RoCEv2 on all netdevs of the current namespace."""

    def __init__(self) -> None:
        super().__init__(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK,
                         socket.htons(ETH_P_ALL))
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in FILTER))
        self.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                        struct.pack("HP", len(FILTER), ctypes.addressof(program)))
        self.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER_BYTES)
        self.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
        self.undescribed = 0
        # Discard the frames that arrived before the filter was attached.
        list(self.frames(1 << 63))

    def frames(self, until: int) -> Iterator[Frame]:
        """Yield queued frames, and stop after the first one whose timestamp is later than until."""
        nanoseconds = 0
        while nanoseconds <= until:
            try:
                data, control, _, address = self.recvmsg(LONGEST, socket.CMSG_SPACE(TIMESPEC.size))
            except BlockingIOError:
                return
            except OSError as error:
                # Linux 6.1 cannot describe a UDP batch in a virtio_net_hdr, and drops it.
                if error.errno != errno.EINVAL:
                    raise
                self.undescribed += 1
                continue
            seconds, fraction = TIMESPEC.unpack(control[0][2])
            nanoseconds = seconds * 10**9 + fraction
            size, = VNET_HEADER.unpack_from(data)
            data = data[VNET_HEADER.size:]
            for frame in split(data, size) if size else [data]:
                yield Frame(nanoseconds, address[0], address[2] == socket.PACKET_OUTGOING, frame)

    def missed(self) -> int:
        _, drops = struct.unpack("II", self.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))
        return self.undescribed + int(drops)


def write_header(file: BinaryIO) -> None:
    """Write a pcap header for Ethernet frames with nanosecond timestamps."""
    file.write(struct.pack("=IHHiIII", 0xa1b23c4d, 2, 4, 0, 0, LONGEST, 1))


def write_frame(file: BinaryIO, frame: Frame) -> None:
    file.write(struct.pack("=IIII", *divmod(frame.nanoseconds, 10**9), len(frame.data),
                           len(frame.data)) + frame.data)
