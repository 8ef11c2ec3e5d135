# SPDX-License-Identifier: GPL-2.0-only
"""What this host exports and maps, as data and as tables."""
import os
from pathlib import Path
from typing import Any, Optional

from .. import text
from ..rxe import secure_state
from ..system import children, has_systemd, number, read, run
from . import client, devices, encryption, health, reservation, server, values
from .config import Config, Export, Mapping

Data = dict[str, Any]

SERVER_SESSIONS = Path("/sys/class/rtrs-server")
REMAP = "unmount it, check the server, and run: rnbdctl remap {}"
HELD = {"reopen": "no path is up, or the server has not opened the disk again",
        "stale-write": "the server may still execute an earlier write to the same blocks",
        "queue-full": "the disk has used up its share of the session's queue"}
CLOSED = {"outage": "the hold time has expired; the disk reopens when the server is back",
          "fenced": f"the server has fenced this client; {REMAP}",
          "lost-writes": "the server has lost power or failed a flush, and writes that it had "
                         "acknowledged may be gone; unmount it, run: rnbdctl remap {}, and then "
                         "check its data, as after a crash",
          "shrunk": f"the server's disk has shrunk; {REMAP}",
          "other-disk": f"the disk or its data has been replaced; {REMAP}",
          "other-export": f"the export's uuid has changed; {REMAP}",
          "unproven-disk": f"cannot verify that the disk is unchanged; {REMAP}",
          "block-size": "the disk's block size has changed; unmap it and map it again"}


def _path(route: values.Route, directory: Path) -> Data:
    return {"source": route.source, "destination": route.destination,
            "state": read(directory / "state"), "device": read(directory / "hca_name"),
            "latency_ns": number(directory / "cur_latency"),
            "in_flight": number(directory / "stats/rdma", 4),
            "reconnects": number(directory / "stats/reconnects"),
            "failed_reconnects": number(directory / "stats/reconnects", 1)}


def _counters(file: Path) -> Data:
    """Parse a "stats" attribute into counters for each kind of request."""
    rows = ((kind, [*map(int, fields)])
            for kind, *fields in map(str.split, read(file).splitlines()))
    return {kind: {"requests": sum(buckets), "errors": errors, "bytes": size, "ns": ns,
                   "buckets": buckets} for kind, (errors, size, ns, *buckets) in rows}


def _load(directory: Path) -> Data:
    return {"io": _counters(directory / "stats"),
            "recent_latency_ns": number(directory / "recent_latency")}


def _explain(mapping: Data) -> Optional[str]:
    if mapping["held_reason"] in HELD:
        words = f"I/O is held: {HELD[mapping['held_reason']]}"
    elif mapping["closed_reason"] in CLOSED:
        words = "I/O fails: " + CLOSED[mapping["closed_reason"]].format(
            mapping["name"] or mapping["device"])
    else:
        return None
    if code := mapping["reopen_error"]:
        words += "; at the last try, " + "; ".join(client.ADVICE.get(code, [os.strerror(code)]))
    return words


def _missing_paths(session: str, wanted: Optional[Mapping]) -> list[str]:
    live = client.live_paths(session)
    return [values.format_routes([path]) for path in (wanted.paths if wanted else ())
            if not any(map(path.describes, live))]


def _mapping(disk: client.Disk, wanted: Optional[Mapping]) -> Data:
    # Sum the reads and writes in the disk's stat file: their number, and their milliseconds.
    count, time = (sum(number(disk.directory / "stat", field) for field in fields)
                   for fields in ((0, 4), (3, 7)))
    mapping = {
        "name": disk.alias or None, "device": disk.node, "export": disk.get("mapping_path"),
        "session": disk.get("session"), "access": disk.get("access_mode"),
        "state": disk.get("state"), "size": number(disk.directory / "size") * devices.SECTOR,
        "serial": disk.serial or None, "has_secret": bool(disk.get("key")),
        "mean_latency_ns": time * 1000000 // count if count else 0,
        "server_version": disk.get("server_version") or None, **_load(disk.directory / "rnbd"),
        "missing_paths": _missing_paths(disk.get("session"), wanted),
        **{name: disk.get(name) for name in ("closed_reason", "held_reason")},
        **{name: number(disk.directory / "rnbd" / name) for name in (
            "hold_time", "held_requests", "stale_requests", "io_errors", "reopen_error",
            "unflushed_writes")},
        "paths": [_path(*item) for item in client.live_paths(disk.get("session")).items()]}
    return {**mapping, "explanation": _explain(mapping)}


def _failure(live: server.LiveExport) -> Optional[str]:
    if devices.is_deleted(live.dev):
        return ("its file has been deleted or replaced, so what clients write is lost when the "
                f"export ends; stop them, and copy {live.device} to a file")
    if not live.enabled:
        return "this export is disabled; run: rnbdctl apply"
    if not devices.exists(live.dev):
        return "its disk has gone; once it is back, run: systemctl restart rnbd-server"
    return None


def _difference(live: server.LiveExport, wanted: Optional[Export]) -> Optional[str]:
    if wanted and (wanted.clients != live.clients or bool(wanted.secret_file) != bool(live.key) or
                   wanted.client_secrets.keys() != live.client_keys.keys()):
        return "the file gives it other clients or another secret; run: rnbdctl apply"
    return None


def _reservation(name: str) -> Optional[Data]:
    """Return an export's reservation, or None if no client has registered a key."""
    text = read(server.EXPORTS / name / "reservation")
    if not text or not (state := reservation.parse(text)).keys:
        return None
    return {"type": state.type, "holder": hex(state.holder) if state.holder else None,
            "keys": [*map(hex, state.keys)]}


def _export(live: server.LiveExport, wanted: Optional[Export]) -> Data:
    failure = _failure(live)
    return {"name": live.name, "device": devices.backing_file(live.dev) or live.device,
            "uuid": live.uuid, "size": devices.size(live.dev), "enabled": live.enabled,
            "has_secret": bool(live.key or live.client_keys), "failed": bool(failure),
            "reservation": _reservation(live.name),
            "own_secrets": [*map(values.format_network, live.client_keys)],
            "problem": failure or _difference(live, wanted),
            "clients": {values.format_network(net): right for net, right in live.clients.items()}}


def _user(handle: Path) -> Data:
    paths = children(SERVER_SESSIONS / handle.name / "paths")
    return {"session": handle.name, "export": read(handle / "export") or None,
            "device": f"/dev/{handle.parents[1].name}", "access": read(handle / "access_mode"),
            "state": read(handle / "state"),
            "client_version": read(handle / "client_version") or None, **_load(handle),
            "addresses": [read(path / "src_addr") for path in paths]}


def _disabled_units(config: Config) -> list[str]:
    needed = {"rnbd-server": config.exports, "rnbd-client": config.mappings}
    return [unit for unit, entries in needed.items()
            if entries and has_systemd() and run("systemctl", "is-enabled", unit) != "enabled"]


def collect(config: Config, at_boot: bool, probe: bool) -> Data:
    """Collect the status of this host's exports and mappings.

    at_boot means that the systemd units read this configuration file. With probe, idle IPsec peers
    are contacted too.
    """
    exports = server.live_exports()
    mappings = [_mapping(disk, config.mappings.get(disk.alias)) for disk in client.disks()]
    mapped = {mapping["name"] for mapping in mappings}
    return {"exports": [_export(live, config.exports.get(name)) for name, live in exports.items()],
            "versions": {side: version for side in ("server", "client")
                         if (version := read(Path(f"/sys/module/rnbd_{side}/version")))},
            "ipsec": secure_state.collect(probe),
            "unencrypted": [] if os.geteuid() else list(encryption.violations(config)),
            "by_path": read(server.ROOT / "by_path") or None,
            "exports_only": read(server.MODULE / "parameters/exports_only") == "Y",
            "listening": server.MODULE.exists() and read(server.ROOT / "listen") != "0",
            "users": [_user(handle) for handle in server.handles()], "mappings": mappings,
            "disabled_units": _disabled_units(config) if at_boot else [],
            "missing_exports": [name for name in config.exports if name not in exports],
            "missing_mappings": [name for name in config.mappings if name not in mapped]}


def _notes(data: Data) -> list[str]:
    notes = [finding.message for finding in health.examine(data)]
    if data["listening"] and data["by_path"] == "anybody":
        notes.append("The server has no table of exports, so any host may open the devices in "
                     "its dev_search_path.")
    if data["ipsec"]:
        notes += [f"IPsec: {line}" for line in secure_state.describe(data["ipsec"])]
    if data["exports"] or data["users"] or data["mappings"]:
        notes.append("This host runs " + " and ".join(
            f"rnbd_{side} {version}" for side, version in data["versions"].items()) + ".")
    return notes


def _bare(address: str) -> str:
    return address.removeprefix("ip:")


def render(data: Data) -> str:
    sessions = {mapping["session"]: mapping["paths"] for mapping in data["mappings"]}
    parts = [
        text.table("EXPORT DEVICE SIZE SECRET CLIENTS", [
            (each["name"], each["device"], text.size(each["size"]),
             "own" if each["own_secrets"] else "yes" if each["has_secret"] else "no",
             ", ".join(map("=".join, each["clients"].items()))) for each in data["exports"]]),
        text.table("EXPORT OPENED-BY ACCESS STATE ADDRESSES LATENCY VERSION", [
            (each["export"] or f"({each['device']})", each["session"], each["access"],
             each["state"], ", ".join(map(_bare, each["addresses"])),
             text.duration(each["recent_latency_ns"]), each["client_version"] or "unknown")
            for each in data["users"]]),
        text.table("EXPORT RESERVATION HOLDER KEYS", [
            (each["name"], held["type"], held["holder"] or "", ", ".join(held["keys"]))
            for each in data["exports"] if (held := each["reservation"])]),
        text.table("MAPPING DEVICE SIZE ACCESS STATE LATENCY ERRORS HELD SESSION SERVER-VERSION", [
            (each["name"] or f"({each['export']})", each["device"], text.size(each["size"]),
             each["access"], each["state"], text.duration(each["recent_latency_ns"]),
             each["io_errors"], each["held_requests"], each["session"],
             each["server_version"] or "unknown") for each in data["mappings"]]),
        text.table("SESSION SOURCE SERVER STATE LATENCY IN-FLIGHT RECONNECTS FAILED", [
            (session, _bare(path["source"]), _bare(path["destination"]), path["state"],
             text.duration(path["latency_ns"]), path["in_flight"], path["reconnects"],
             path["failed_reconnects"]) for session, paths in sessions.items() for path in paths]),
        "\n".join(map(text.printable, _notes(data)))]
    return "\n\n".join(filter(None, parts)) or "Nothing is exported or mapped."
