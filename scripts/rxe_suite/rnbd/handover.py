# SPDX-License-Identifier: GPL-2.0-only
"""Lets writers resume after an upgrade from release 1.1.0, whose server stores no claims.

rnbdctl records the writers when it stops the old server, and passes them to the new one. Each
export has a JSON file with the format's version, the export's uuid, and the access mode and
addresses of each writer's session.
"""
import json
import os
from pathlib import Path
from typing import Any, Iterable

from ..system import children, read, replace_file, sync_directory

DIRECTORY = Path("/var/lib/rnbd-server.handover")
SESSIONS = Path("/sys/class/rtrs-server")
VERSION = 1

Writers = dict[str, dict[str, Any]]


def _addresses(session: str) -> list[str]:
    return sorted({read(path / "src_addr").partition(":")[2].partition("%")[0]
                   for path in children(SESSIONS / session / "paths")} - {""})


def writers(export: str, handles: Iterable[Path]) -> Writers:
    return {handle.name: {"access": read(handle / "access_mode"), "addresses": addresses}
            for handle in handles if read(handle / "export") == export and
            read(handle / "read_only") == "0" and (addresses := _addresses(handle.name))}


def leave(export: str, uuid: str, dev: str, found: Writers) -> None:
    """Record writers whose sessions have ended. Flush first: the record says no write was lost."""
    node = Path("/dev", Path("/sys/dev/block", dev).resolve().name.replace("!", "/"))
    with open(node, "rb") as disk:
        os.fsync(disk.fileno())
    DIRECTORY.mkdir(exist_ok=True)
    sync_directory(DIRECTORY.parent)
    replace_file(DIRECTORY / export,
                 json.dumps({"version": VERSION, "uuid": uuid, "writers": found}) + "\n")


def take(export: str, uuid: str) -> list[str]:
    """Return the texts to write to "adopt". Delete the file: the next write makes it stale."""
    text = read(DIRECTORY / export)
    if not text:
        return []
    (DIRECTORY / export).unlink()
    sync_directory(DIRECTORY)
    try:
        stored = json.loads(text)
        if (stored["version"], stored["uuid"]) != (VERSION, uuid):
            return []
        return ["\n".join([session, *(f"{ip} {writer['access']}" for ip in writer["addresses"])])
                for session, writer in stored["writers"].items()]
    except (ValueError, LookupError, TypeError, AttributeError):
        # Ignore a damaged file. Its writers are then fenced, which is safe.
        return []
