# SPDX-License-Identifier: GPL-2.0-only
"""The files that "rxe secure" writes: xfrm policies for the kernel, and strongSwan's settings.

strongSwan's policies disappear when it stops. So we add lower-priority policies that drop all
RoCE traffic that strongSwan's do not cover, and load them before the network comes up.
"""
import ipaddress
import re
from pathlib import Path
from typing import Optional, Sequence, Union

from .devices import ROCE_PORT

Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]

POLICIES = Path("/etc/rxe/secure.xfrm")
SWANCTL = Path("/etc/swanctl")
CONNECTIONS = SWANCTL / "conf.d/rxe-secure.conf"
# strongSwan reads its credentials only from these directories.
CREDENTIALS = {option: SWANCTL / directory / "rxe-secure.pem"
               for option, directory in (("cert", "x509"), ("key", "private"), ("ca", "x509ca"))}
HEADER = '# Written by "rxe secure", which replaces this file. Format 1.\n'

# After a negotiation has failed, or the daemon has died, the kernel waits this long before it
# requests another. strongSwan sets the sysctl when it starts, by default to 165 s.
RETRY_SECONDS = 5
RETRY_SYSCTL = Path("/proc/sys/net/core/xfrm_acq_expires")
DAEMON = Path("/etc/strongswan.d/rxe-secure.conf")
DAEMON_TEXT = f"""{HEADER}charon {{
  plugins {{
    kernel-netlink {{
      xfrm_acq_expires = {RETRY_SECONDS}
    }}
  }}
}}
"""

# The lowest number has the highest priority. strongSwan's policies have lower numbers than these.
CLEAR_PRIORITY, BLOCK_PRIORITY = 4791000, 4791001
# strongSwan would replace a policy that has the same selector as one of its own, and later delete
# it. So split each of ours into two /1 halves, which strongSwan never uses as a local selector.
HALVES = {"0.0.0.0/1": "0.0.0.0/0", "128.0.0.0/1": "0.0.0.0/0", "::/1": "::/0", "8000::/1": "::/0"}


def _policies(local: str, remote: str, action: str, priority: int) -> str:
    return "".join(f"xfrm policy update src {source} dst {target} proto udp dport {ROCE_PORT} "
                   f"dir {direction} action {action} priority {priority}\n"
                   for direction, source, target in (("out", local, remote), ("in", remote, local)))


def policies(peers: Sequence[Network], clear: Sequence[Network]) -> str:
    """Return the policies as input for "ip -batch". Its comments record the peers."""
    return "".join([
        HEADER, *(f"# peer {peer}\n" for peer in peers),
        *(_policies(half, everybody, "block", BLOCK_PRIORITY)
          for half, everybody in HALVES.items()),
        *(_policies(half, str(net), "allow", CLEAR_PRIORITY) for net in clear for half in HALVES
          if ipaddress.ip_network(half).version == net.version)])


def peers_in(text: str) -> list[Network]:
    return [ipaddress.ip_network(peer) for peer in re.findall(r"(?m)^# peer (\S+)", text)]


def connection_name(peer: Network) -> str:
    return "rxe-" + re.sub(r"\W", "_", str(peer))


def address_of(peer: Network) -> str:
    return str(peer.network_address if peer.num_addresses == 1 else peer)


def _child(peer: Network, direction: str, local_port: str, remote_port: str) -> str:
    """Return one child SA. A single address connects at once, and a prefix on its first packet."""
    single = peer.num_addresses == 1
    return f"""
      {connection_name(peer)}-{direction} {{
        mode = transport
        local_ts = dynamic[udp{local_port}]
        remote_ts = {"dynamic" if single else peer}[udp{remote_port}]
        esp_proposals = aes256gcm16-x25519-esn
        replay_window = 1024
        start_action = {"trap|start" if single else "trap"}
      }}"""


def _connection(peer: Network, has_secret: bool) -> str:
    """Return one connection. Both ends send to port 4791, so each direction needs a child SA."""
    local = "auth = psk" if has_secret else f"certs = {CREDENTIALS['cert'].name}"
    remote = f"auth = psk\n      id = {address_of(peer)}" if has_secret else \
        f"cacerts = {CREDENTIALS['ca'].name}"
    children = _child(peer, "out", "", f"/{ROCE_PORT}") + _child(peer, "in", f"/{ROCE_PORT}", "")
    return f"""
  {connection_name(peer)} {{
    version = 2
    remote_addrs = {address_of(peer)}
    proposals = aes256gcm16-prfsha256-x25519
    mobike = no
    dpd_delay = 10s
    local {{
      {local}
    }}
    remote {{
      {remote}
    }}
    children {{{children}
    }}
  }}"""


def connections(peers: Sequence[Network], secret: Optional[bytes]) -> str:
    """Return the swanctl configuration. Without a secret, hosts authenticate by certificate."""
    each = "".join(_connection(peer, bool(secret)) for peer in peers)
    text = f"{HEADER}connections {{{each}\n}}\n"
    if not secret:
        return text
    owners = "".join(f"    id-{index} = {address_of(peer)}\n" for index, peer in enumerate(peers))
    return f"{text}secrets {{\n  ike-rxe {{\n{owners}    secret = 0x{secret.hex()}\n  }}\n}}\n"
