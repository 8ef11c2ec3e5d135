# SPDX-License-Identifier: GPL-2.0-only
"""Finds out why a peer does not answer, with a UDP datagram and a few pings."""
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import Optional

from .devices import ROCE_PORT, output_of, path_mtu

TIMEOUT = 1
# From ip(7) and ipv6(7): the level and the option that give a route's MTU.
MTU_OPTIONS = {socket.AF_INET: (socket.IPPROTO_IP, 14), socket.AF_INET6: (socket.IPPROTO_IPV6, 24)}
# Header bytes in an IP packet that carries a ping or an RDMA WRITE, by address family.
PING_HEADERS = {socket.AF_INET: 28, socket.AF_INET6: 48}
WRITE_HEADERS = {socket.AF_INET: 60, socket.AF_INET6: 80}
SMALL_PACKET = 200


def scoped(peer: str, netdev: str) -> str:
    return f"{peer}%{netdev}" if peer.startswith("fe80:") else peer


def pings_pass(peer: str, data_len: int) -> bool:
    return output_of("ping", "-nq", "-Mdo", "-c1", "-i0.2", f"-w{2 * TIMEOUT}", f"-s{data_len}",
                     peer) is not None


def connected(peer: str) -> socket.socket:
    family, *_, address = socket.getaddrinfo(peer, ROCE_PORT, flags=socket.AI_NUMERICHOST)[0]
    probe = socket.socket(family, socket.SOCK_DGRAM)
    try:
        probe.connect(address)
    except OSError:
        probe.close()
        raise
    return probe


def small_mtu(peer: str, mtu: int = 0) -> Optional[str]:
    """Return an explanation if small packets reach the peer but full-sized ones do not.

    mtu defaults to the path MTU that rdma_cm would choose.
    """
    try:
        with connected(peer) as probe:
            family = probe.family
            mtu = mtu or path_mtu(probe.getsockopt(*MTU_OPTIONS[family]))
    except OSError:
        return None
    needed = mtu + WRITE_HEADERS[family]
    with ThreadPoolExecutor() as pool:
        small, large = pool.map(lambda size: pings_pass(peer, size - PING_HEADERS[family]),
                                (SMALL_PACKET, needed))
    return (f"small packets reach {peer}, but not the {needed} bytes that path MTU {mtu} needs: "
            "that host, or a switch on the way, has a smaller MTU than this one"
            if small and not large else None)


def obstacle(peer: str, mtu: int = 0) -> Optional[tuple[str, str]]:
    """Probe the peer. Return a cause and an explanation, or None if nothing is found."""
    try:
        with connected(peer) as probe:
            probe.settimeout(TIMEOUT)
            probe.send(b"")
            probe.recv(1)
    except socket.timeout:
        pass
    except ConnectionRefusedError:
        return "no_device", (f"{peer} refuses UDP port {ROCE_PORT}: that host has no RoCE device, "
                             "or a firewall that rejects the port")
    except OSError as error:
        return "no_route", f"UDP port {ROCE_PORT} of {peer} gives: {error.strerror}"
    return ("mtu_too_large", sentence) if (sentence := small_mtu(peer, mtu)) else None
