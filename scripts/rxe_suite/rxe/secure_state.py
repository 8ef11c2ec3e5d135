# SPDX-License-Identifier: GPL-2.0-only
"""Finds out whether this host's RoCE is encrypted, and if not, why not."""
import ipaddress
import os
import re
import time
from dataclasses import dataclass
from typing import Any, Iterable, Optional

from ..errors import Error
from ..system import children, read, run
from . import secure_config as config
from .devices import DEVICES, ROCE_PORT, Device, output_of
from .secure_config import Network, address_of, connection_name

ENCRYPTED, IDLE, SILENT = "encrypted", "idle", "silent"
# For each state of a peer: its description, and a hint if it is a problem.
CAUSES = {
    ENCRYPTED: ("encrypted", ""),
    IDLE: ("not connected; nothing is sent until it is", ""),
    SILENT: ("it does not answer IKE, so RoCE with it is blocked",
             'run "rxe secure" there, and let UDP port 500 and ESP through'),
    "failed": ("the negotiation fails, so RoCE with it is blocked", "journalctl -u strongswan"),
    "unwilling": ('it has not named this host to "rxe secure", so RoCE with it is blocked',
                  'run "rxe secure" there'),
    "wrong-key": ("it has another secret, or one host does not trust the other's certificate, so "
                  "RoCE with it is blocked",
                  "give both hosts the same secret or CA; with certificates, check both clocks"),
}
# Maps messages that strongSwan logs during a connection attempt to a peer's state.
SYMPTOMS = {"AUTHENTICATION_FAILED|AUTH_FAILED|MAC mismatched|no trusted|constraint check failed":
            "wrong-key", "NO_PROPOSAL_CHOSEN|TS_UNACCEPTABLE": "unwilling"}
PROBE_SECONDS = 5

NOT_RUNNING = Error("strongSwan is not running, so no keys are agreed on; RoCE without them is "
                    "blocked", "systemctl start strongswan")
NOT_GUARDED = Error("the policies that block RoCE in the clear are not loaded",
                    f"ip -batch {config.POLICIES}")


@dataclass
class Guard:
    """The state of the kernel's xfrm policies, including those that others have added."""
    is_loaded: bool
    # Hosts that are exempt, so RoCE with them may be unencrypted.
    clear: list[Network]


def read_guard() -> Guard:
    blocks, clear = 0, []
    for line in (output_of("ip", "-oneline", "xfrm", "policy", "list") or "").splitlines():
        fields = dict(re.findall(r"\b(src|dst|proto|dport|dir|action|priority) (\S+)",
                                 line.partition("tmpl")[0]))
        priority = int(fields.get("priority", 0))
        if fields.get("action") == "block":
            blocks += priority == config.BLOCK_PRIORITY
        elif fields.get("dir") in ("in", "out") and "tmpl" not in line and \
                priority <= config.BLOCK_PRIORITY and fields.get("proto", "udp") == "udp" and \
                int(fields.get("dport", ROCE_PORT)) == ROCE_PORT:
            remote = fields["src" if fields["dir"] == "in" else "dst"]
            clear.append(ipaddress.ip_network(remote, strict=False))
    return Guard(blocks == 2 * len(config.HALVES), list(dict.fromkeys(clear)))


def cards() -> list[str]:
    """Return the hardware RDMA devices, whose packets bypass the kernel's IPsec."""
    return [path.name for path in children(DEVICES)
            if read(path / "node_type").endswith(": CA") and not Device(path.name).is_rxe()]


def overlapping(first: Iterable[Network], second: Iterable[Network]) -> Optional[Network]:
    others = list(second)
    return next((net for net in first for other in others
                 if net.version == other.version and net.overlaps(other)), None)


def check_protected(guard: Guard, hosts: Iterable[Network], what: str) -> None:
    """Raise Error if any RoCE traffic with these hosts could be unencrypted."""
    start = f"{what} requires encryption, but"
    if not guard.is_loaded:
        raise Error(f"{start} RoCE in the clear is not blocked on this host",
                    NOT_GUARDED.hint if is_on() else "rxe secure PEER --secret-file FILE")
    if exempt := overlapping(guard.clear, hosts):
        raise Error(f"{start} {address_of(exempt)} is allowed in the clear",
                    'name it as a peer to "rxe secure"')
    if found := cards():
        raise Error(f"{start} IPsec does not cover the card {found[0]}",
                    "switch that card's RDMA off")


def is_on() -> bool:
    return config.POLICIES.exists()


def peers() -> list[Network]:
    return config.peers_in(read(config.POLICIES))


def list_associations() -> Optional[str]:
    """Return strongSwan's list of SAs, or None if it is not running."""
    return output_of("swanctl", "--list-sas")


def _is_connected(peer: Network, associations: Optional[str]) -> bool:
    pattern = rf"(?m)^ +{connection_name(peer)}-out: .* INSTALLED,"
    return bool(re.search(pattern, associations or ""))


def _probe(peer: Network) -> str:
    """Try to connect to the peer, and return its state.

    An attempt that joins one already in progress may miss the outcome, so try twice.
    """
    for _ in range(2):
        deadline = time.monotonic() + PROBE_SECONDS
        log = run("swanctl", "--initiate", "--child", f"{connection_name(peer)}-out",
                  "--timeout", str(PROBE_SECONDS))
        timed_out = time.monotonic() > deadline
        if _is_connected(peer, list_associations()):
            return ENCRYPTED
        for pattern, state in SYMPTOMS.items():
            if re.search(pattern, log):
                return state
    return SILENT if timed_out else "failed"


def _peer_state(peer: Network, associations: Optional[str], probe: bool) -> str:
    if _is_connected(peer, associations):
        return ENCRYPTED
    return _probe(peer) if probe and associations is not None and peer.num_addresses == 1 else IDLE


def _peer_problem(peer: Network, state: str) -> Optional[Error]:
    cause, hint = CAUSES[state]
    return Error(f"{address_of(peer)}: {cause}", hint) if hint else None


def obstacle(address: str) -> Optional[Error]:
    """Return the reason why "rxe secure" blocks RoCE with this address, or None."""
    host = [ipaddress.ip_network(address.partition("%")[0])]
    if not is_on() or overlapping(read_guard().clear, host):
        return None
    if not (peer := overlapping(peers(), host)):
        return Error(f'{address} is not a peer of "rxe secure", so RoCE with it is blocked',
                     "rxe secure shows the peers; add it, or give it with --allow-clear")
    associations = list_associations()
    if associations is None:
        return NOT_RUNNING
    return _peer_problem(peer, _peer_state(peer, associations, probe=True))


def collect(probe: bool) -> Optional[dict[str, Any]]:
    """Return the state of all peers, or None if "rxe secure" is off or the caller is not root."""
    if not is_on() or os.geteuid():
        return None
    # Import it here, because loading it would slow down every command.
    from concurrent.futures import ThreadPoolExecutor

    guard, associations, known = read_guard(), list_associations(), peers()
    with ThreadPoolExecutor(32) as pool:
        states = list(pool.map(lambda peer: _peer_state(peer, associations, probe), known))
    problems = [None if guard.is_loaded else NOT_GUARDED,
                NOT_RUNNING if associations is None else None, *map(_peer_problem, known, states)]
    return {"peers": dict(zip(map(address_of, known), states)),
            "clear": [*map(address_of, guard.clear)], "cards": cards(),
            "problems": [{"message": problem.message, "hint": problem.hint}
                         for problem in problems if problem]}


def describe(state: dict[str, Any]) -> list[str]:
    """Describe the state as lines of text, leaving out its problems."""
    return [*(f"{peer}: {CAUSES[word][0]}" for peer, word in state["peers"].items()
              if not CAUSES[word][1]),
            *(f"{host}: allowed in the clear" for host in state["clear"]),
            *(f"{card}: a card, which IPsec does not cover" for card in state["cards"])]
