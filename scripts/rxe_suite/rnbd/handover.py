# SPDX-License-Identifier: GPL-2.0-only
"""The writers of a server module that keeps no claims, as release 1.1.0's, for its successor.

Each export has a file, which holds JSON: the format's version, the export's uuid, and for each
writer's session the access mode and the addresses.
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
    """Their sessions have ended. The file vouches for their writes, so those are flushed first."""
    node = Path("/dev", Path("/sys/dev/block", dev).resolve().name.replace("!", "/"))
    with open(node, "rb") as disk:
        os.fsync(disk.fileno())
    DIRECTORY.mkdir(exist_ok=True)
    sync_directory(DIRECTORY.parent)
    replace_file(DIRECTORY / export,
                 json.dumps({"version": VERSION, "uuid": uuid, "writers": found}) + "\n")


def take(export: str, uuid: str) -> list[str]:
    """Returns what to write to "adopt". The file goes, since it is stale once anybody writes."""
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
        # Its writers are fenced, which is safe, and their status says what to do.
        return []
