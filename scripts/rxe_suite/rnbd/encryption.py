# SPDX-License-Identifier: GPL-2.0-only
"""The exports and mappings that require encryption. "rxe secure" provides it."""
import ipaddress
from typing import Iterator, Union

from ..errors import Error
from ..rxe import secure_state
from .config import Config, Export, Mapping
from .values import Network, Route

# The kernel matches IPv4 clients as IPv4-mapped IPv6 addresses.
IPV4_IN_IPV6 = ipaddress.IPv6Network("::ffff:0:0/96")
ALL_IPV4 = ipaddress.IPv4Network("0.0.0.0/0")


def _address(path: Route) -> str:
    return path.destination.partition(":")[2].partition("%")[0]


def _requirement(entry: Union[Export, Mapping]) -> tuple[str, list[Network]]:
    """Return the entry's name for messages, and the hosts that it may talk to."""
    if isinstance(entry, Mapping):
        return f"mapping {entry.name}", [ipaddress.ip_network(_address(path))
                                         for path in entry.paths]
    hosts = [net for net, right in entry.clients.items() if right != "none"]
    if secure_state.overlapping(hosts, [IPV4_IN_IPV6]):
        hosts.append(ALL_IPV4)
    return f"export {entry.name}", hosts


def requirements(config: Config) -> Iterator[tuple[str, list[Network]]]:
    entries: list[Union[Export, Mapping]] = [*config.exports.values(), *config.mappings.values()]
    return (_requirement(entry) for entry in entries if entry.encryption == "required")


def check(entry: Union[Export, Mapping]) -> None:
    if entry.encryption == "required":
        what, hosts = _requirement(entry)
        secure_state.check_protected(secure_state.read_guard(), hosts, what)


def violations(config: Config) -> Iterator[str]:
    guard = None
    for what, hosts in requirements(config):
        guard = guard or secure_state.read_guard()
        try:
            secure_state.check_protected(guard, hosts, what)
        except Error as error:
            yield f"{error.message}; next: {error.hint}"


def check_route(path: Route) -> None:
    """Raise if IPsec blocks the path. Connecting would only time out, without a cause."""
    if path.destination.startswith("ip:") and (error := secure_state.obstacle(_address(path))):
        raise error
