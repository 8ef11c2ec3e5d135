# SPDX-License-Identifier: GPL-2.0-only
"""Finds the problems in the data that status.py has collected, and rates their severity."""
from enum import IntEnum
from typing import Any, Iterator, NamedTuple

from . import values

Data = dict[str, Any]


class Level(IntEnum):
    """These are also the exit statuses of a monitoring plugin."""
    WELL = 0
    # Every disk works, but something needs an administrator's attention.
    DEGRADED = 1
    # A disk does no I/O, or its writes will be lost.
    FAILED = 2


class Finding(NamedTuple):
    level: Level
    message: str


def _mapping(mapping: Data) -> Iterator[Finding]:
    name = mapping["name"] or mapping["device"]
    if mapping["state"] == "closed":
        yield Finding(Level.FAILED, f"{name}: {mapping['explanation']}")
        return
    # A full queue only means that the disk is busy.
    if mapping["explanation"]:
        yield Finding(Level.WELL if mapping["held_reason"] == "queue-full" else Level.DEGRADED,
                      f"{name}: {mapping['explanation']}")
    for path in mapping["paths"]:
        if path["state"] != "connected":
            route = values.format_routes([values.Route(path["source"], path["destination"])])
            yield Finding(Level.DEGRADED, f"{name}: path {route} is down")
    for route in mapping["missing_paths"]:
        yield Finding(Level.DEGRADED, f"{name}: path {route} is only in the file")


def _server(data: Data) -> Iterator[Finding]:
    for export in data["exports"]:
        if export["problem"]:
            yield Finding(Level.FAILED if export["failed"] else Level.DEGRADED,
                          f"{export['name']}: {export['problem']}")
    for disk in sorted({user["export"] or user["device"] for user in data["users"]
                        if user["state"] == "stuck"}):
        yield Finding(Level.DEGRADED, f"{disk}: a request has been in flight for over a second")
    for label in sorted({user["session"] for user in data["users"] if "." in user["session"]}):
        yield Finding(Level.DEGRADED,
                      f"{label}: another client uses this session name; give each its own")
    if data["exports"] and not data["listening"]:
        yield Finding(Level.FAILED, "The server is not listening; run: rnbdctl apply")


def _file(data: Data) -> Iterator[Finding]:
    for kind in ("export", "mapping"):
        for name in data[f"missing_{kind}s"]:
            yield Finding(Level.FAILED,
                          f"{name}: this {kind} is only in the file; run: rnbdctl apply")
    for unit in data["disabled_units"]:
        yield Finding(Level.DEGRADED,
                      f"A reboot would undo this; run: systemctl enable --now {unit}")


def _encryption(data: Data) -> Iterator[Finding]:
    for message in data["unencrypted"]:
        yield Finding(Level.FAILED, message)
    for problem in data["ipsec"]["problems"] if data["ipsec"] else ():
        yield Finding(Level.DEGRADED, f"IPsec: {problem['message']}; next: {problem['hint']}")


def examine(data: Data) -> list[Finding]:
    return [*(finding for mapping in data["mappings"] for finding in _mapping(mapping)),
            *_server(data), *_encryption(data), *_file(data)]


def verdict(data: Data, file_errors: list[str]) -> Finding:
    """Return the worst finding, with the number of other findings in its message."""
    findings = [finding for finding in examine(data) if finding.level]
    findings += [Finding(Level.DEGRADED, error) for error in file_errors]
    if not findings:
        return Finding(Level.WELL,
                       f"exports: {len(data['exports'])}, mappings: {len(data['mappings'])}")
    worst = max(findings, key=lambda finding: finding.level)
    others = f" (and {len(findings) - 1} more in rnbdctl status)" if findings[1:] else ""
    return Finding(worst.level, worst.message + others)
