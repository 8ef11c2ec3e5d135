# SPDX-License-Identifier: GPL-2.0-only
"""Lists this namespace's IP addresses through netlink, since a container may not have "ip"."""
import ipaddress
import socket
import struct
from dataclasses import dataclass
from typing import Iterator, Union

IP = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]
Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]

# From rtnetlink(7).
RTM_NEWADDR, RTM_GETADDR = 20, 22
DUMP_REQUEST = 0x301
IFA_ADDRESS, IFA_LOCAL = 1, 2
NLMSGHDR = struct.Struct("=IHHII")
IFADDRMSG = struct.Struct("=BBBBI")
RTATTR = struct.Struct("=HH")


@dataclass(frozen=True)
class Address:
    netdev: str
    ip: IP
    network: Network


def parts(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    """Split netlink messages or attributes, which both start with a length and a type."""
    offset = 0
    while offset < len(data):
        length, kind, *_ = header.unpack_from(data, offset)
        yield kind, data[offset + header.size:offset + length]
        offset += (length + 3) & ~3


def messages() -> Iterator[bytes]:
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(NLMSGHDR.pack(NLMSGHDR.size + IFADDRMSG.size, RTM_GETADDR, DUMP_REQUEST, 0, 0) +
                    bytes(IFADDRMSG.size))
        while True:
            for kind, body in parts(kernel.recv(1 << 16), NLMSGHDR):
                if kind != RTM_NEWADDR:
                    return
                yield body


def all_addresses() -> list[Address]:
    """Return IPv4 addresses first, then routable IPv6 addresses, then link-local ones."""
    names, found = dict(socket.if_nameindex()), []
    for body in messages():
        family, bits, _, _, index = IFADDRMSG.unpack_from(body)
        if family in (socket.AF_INET, socket.AF_INET6) and index in names:
            attributes = dict(parts(body[IFADDRMSG.size:], RTATTR))
            ip = ipaddress.ip_address(attributes.get(IFA_LOCAL) or attributes[IFA_ADDRESS])
            found.append(Address(names[index], ip, ipaddress.ip_network((ip, bits), strict=False)))
    return sorted(found, key=lambda address: (address.ip.version, address.ip.is_link_local))
