# SPDX-License-Identifier: GPL-2.0-only
"""Parsers for settings and arguments. The text of each ValueError says what was expected."""
import ipaddress
import os
import re
from typing import NamedTuple, Optional, Sequence, Union
from uuid import UUID

Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]
Clients = dict[Network, str]
# The file of each client's own secret, or the name of its key.
Secrets = dict[Network, str]

MODES = ("ro", "rw", "migration")
MAX_CLIENTS = 64


class Route(NamedTuple):
    """An RTRS path, with addresses as the kernel takes them."""
    source: Optional[str]
    destination: str

    def __str__(self) -> str:
        return f"{self.source}@{self.destination}" if self.source else self.destination

    def describes(self, live: "Route") -> bool:
        """Whether this matches a path in sysfs, which always has a source and never a scope."""
        return all(not ours or ours.partition("%")[0] == theirs
                   for ours, theirs in zip(self, live))


def name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9+.:_-]{0,127}", text):
        raise ValueError("a name of up to 128 letters, digits and + - . : _, which starts with "
                         "a letter or a digit")
    return text


def word(text: str) -> str:
    if not re.fullmatch(r"[!-~]{1,254}", text):
        raise ValueError("up to 254 ASCII characters without a space")
    return text


def session(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9+:_-]{1,128}", text):
        raise ValueError("a name of up to 128 letters, digits and + - : _")
    return text


def file(text: str) -> str:
    if not os.path.isabs(text) or re.search(r"[\0\r\n]|\s#|\s$", text):
        raise ValueError("an absolute path, without a line end, or a space before # or at its end")
    return text


def uuid(text: str) -> str:
    if not re.fullmatch(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text) or \
            not UUID(text).int:
        raise ValueError("a UUID other than zero")
    return text.lower()


def _number(text: str, most: int, what: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", text) or int(text) > most:
        raise ValueError(f"{what} from 0 to {most}")
    return int(text)


def port(text: str) -> int:
    return _number(text, 65535, "a port")


def hold_time(text: str) -> int:
    return _number(text, 86400, "seconds")


def _choice(text: str, choices: Sequence[str]) -> str:
    if text.lower() not in choices:
        raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
    return text.lower()


def access(text: str) -> str:
    return _choice(text, MODES)


def encryption(text: str) -> str:
    return _choice(text, ("optional", "required"))


def switch(text: str) -> bool:
    return _choice(text, ("yes", "no")) == "yes"


def network(text: str, strict: bool = True) -> Network:
    try:
        parsed = ipaddress.ip_network(text.partition("%")[0], strict)
    except ValueError:
        raise ValueError("an address, or a prefix such as 192.0.2.0/24 with no bits set beyond "
                         "its length") from None
    # The kernel treats an IPv4-mapped address as the IPv4 address.
    if isinstance(parsed, ipaddress.IPv6Network) and (ipv4 := parsed.network_address.ipv4_mapped):
        return ipaddress.IPv4Network((ipv4, parsed.prefixlen - 96))
    return parsed


def contains(outer: Network, inner: Network) -> bool:
    """Whether outer contains inner. As in the kernel, IPv4 is compared as IPv4-mapped IPv6."""
    def as_ipv6(net: Network) -> ipaddress.IPv6Network:
        return net if isinstance(net, ipaddress.IPv6Network) else \
            ipaddress.IPv6Network(f"::ffff:{net.network_address}/{net.prefixlen + 96}")
    return as_ipv6(inner).subnet_of(as_ipv6(outer))


def _items(text: str) -> list[str]:
    return [item.strip() for item in re.split("[,\n]", text) if item.strip()]


def clients(text: str) -> Clients:
    result: Clients = {}
    for item in _items(text):
        fields = item.replace("=", " ").split()
        if len(fields) != 2:
            raise ValueError("an address and a right, such as 192.0.2.2=rw, with a comma before "
                             "the next")
        if network(fields[0]) in result:
            raise ValueError(f"{fields[0]} only once")
        result[network(fields[0])] = _choice(fields[1], ("none", *MODES))
    if len(result) > MAX_CLIENTS:
        raise ValueError(f"at most {MAX_CLIENTS} addresses and prefixes")
    return result


def client_secret(text: str) -> tuple[Network, str]:
    """Parse ADDRESS=FILE, where FILE may be empty. Reject paths that a list cannot hold."""
    address, equals, path = map(str.strip, text.partition("="))
    if not equals or re.search("[,;\"'\u2018\u2019\u201c\u201d]", path):
        raise ValueError("ADDRESS=FILE, with no comma, semicolon or quote in the path")
    return network(address), path


def client_secrets(text: str) -> Secrets:
    pairs = [client_secret(item) for item in _items(text)]
    if len(dict(pairs)) < len(pairs) or len(pairs) > MAX_CLIENTS:
        raise ValueError(f"at most {MAX_CLIENTS} addresses and prefixes, and each only once")
    return {net: file(path) for net, path in pairs}


def format_network(net: Network) -> str:
    return str(net.network_address if net.num_addresses == 1 else net)


def format_clients(rules: Clients, separator: str = "=") -> str:
    return ", ".join(f"{format_network(net)}{separator}{right}" for net, right in rules.items())


def _address(text: str) -> str:
    prefix = re.match("(?i)(ip|gid):", text)
    address = ipaddress.ip_address(text[prefix.end():] if prefix else text)
    return f"{prefix[1].lower() if prefix else 'ip'}:{word(str(address))}"


def route(text: str) -> Route:
    source, at, destination = text.rpartition("@")
    try:
        return Route(_address(source) if at else None, _address(destination))
    except ValueError:
        raise ValueError("the server's address as a number, or SOURCE@SERVER") from None


def routes(text: str) -> tuple[Route, ...]:
    return tuple(dict.fromkeys(map(route, _items(text) or [""])))


def format_routes(paths: Sequence[Route]) -> str:
    return ", ".join(str(path).replace("ip:", "") for path in paths)
