# SPDX-License-Identifier: GPL-2.0-only
"""Manages the client's mappings through sysfs. rnbdctl owns only those that have an alias."""
import errno
import hashlib
import os
import re
import socket
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Collection, Iterator, Optional, Sequence

from ..errors import Advice, Error, explained
from ..rxe.probe import small_mtu
from ..system import children, machine_id, read, run, write
from . import encryption, secret, values
from .config import Mapping
from .plan import Plan
from .values import Route

CONTROL = Path("/sys/class/rnbd-client/ctl")
SESSIONS = Path("/sys/class/rtrs-client")
DISCOVERY = Path("/dev/discover-rnbd")
MAX_DISCOVERED = 65536

# Errors of a path, not of an export. Try the next path, and skip this one for other mappings.
UNREACHABLE: Advice = {
    errno.EHOSTUNREACH: ("there is no RDMA route to the server",
                         "check the address, and this host's set-up with rxe-doctor"),
    errno.ETIMEDOUT: ("the server does not answer",
                      "run rxe-doctor there, and check that UDP port 4791 is open"),
    errno.ECONNRESET: ("the server refuses the connection",
                       "check the port, and run there: systemctl start rnbd-server; rxe why"),
    errno.EMSGSIZE: ("only small packets reach the server: it, or a switch on the way, has a "
                     "smaller MTU than this host", "give both hosts and the switches one MTU"),
    errno.ECONNABORTED: ("the connection was lost", "try again"),
}
REFUSED: Advice = {
    errno.ENOENT: ("the server has no such export",
                   "rnbdctl discover lists those that it has; the server's log may say more"),
    errno.EACCES: ("the server does not give this host that access",
                   "on the server, run: rnbdctl export NAME --client ADDRESS=RIGHT"),
    errno.EPERM: ("another client has it open for writing",
                  "unmap it there, revoke that client on the server, or use --access ro"),
    errno.EROFS: ("the server's disk is read-only", "use --access ro"),
    errno.EBUSY: ("the server's disk is mounted there, or still busy for an earlier session",
                  "try again; the server's log, or rnbdctl status there, shows which"),
    errno.EIO: ("the server cannot record its writers, or may have lost writes",
                "rnbdctl status and the server's log show which"),
    errno.EEXIST: ("this host has it mapped already", "rnbdctl status shows under which name"),
    errno.EXDEV: ("its session is in another network namespace", "choose another --session"),
    errno.ENOKEY: ("the export needs a secret",
                   "copy the server's, and give it as --secret-file; its log may say more"),
    errno.EKEYREJECTED: ("the server has another secret", "compare the two hosts' secret files"),
    errno.EPROTONOSUPPORT: ("the server has no secret for this export, so it cannot authenticate",
                            "on the server, run: rnbdctl export NAME --secret-file FILE"),
    errno.EMEDIUMTYPE: ("the server's disk is not the one that was mapped",
                        "check the server, then unmap it and map it again"),
}
ADVICE = {**UNREACHABLE, **REFUSED}


@dataclass(frozen=True)
class Disk:
    directory: Path

    @property
    def node(self) -> str:
        return f"/dev/{self.directory.name}"

    @property
    def alias(self) -> str:
        return read(self.directory / "alias")

    @property
    def serial(self) -> str:
        return read(self.directory / "serial")

    @property
    def is_write_through(self) -> bool:
        return self.get("write_through") == "1"

    def get(self, attribute: str) -> str:
        return read(self.directory / "rnbd" / attribute)

    def set(self, attribute: str, value: object) -> None:
        write(self.directory / "rnbd" / attribute, value)


def disks() -> list[Disk]:
    found = (Disk(link.resolve()) for link in children(CONTROL / "devices"))
    return sorted(found, key=lambda disk: (len(disk.node), disk.node))


def find(name: str) -> Optional[Disk]:
    """Find a disk by its name in the configuration file, or by its device node."""
    return next((disk for disk in disks() if disk.alias == name), None) or next(
        (disk for disk in disks() if disk.node in (f"/dev/{name}", os.path.realpath(name))), None)


def live_paths(session: str) -> dict[Route, Path]:
    return {values.route(path.name): path for path in children(SESSIONS / session / "paths")}


def _load_module() -> None:
    if not CONTROL.is_dir():
        run("modprobe", "rnbd_client", hint="install rxe-suite's modules for this kernel")
    if not Path("/sys/class/misc", DISCOVERY.name).exists():
        raise Error("this rnbd_client is not the one that came with rnbdctl",
                    "install rxe-suite's modules for this kernel, and run: rmmod rnbd_client")


@contextmanager
def _checking_mtu(path: Route) -> Iterator[None]:
    """Turn a connection failure into EMSGSIZE if a probe finds an MTU mismatch.

    Connection set-up uses only small packets, so a mismatch looks like a server that hangs up.
    """
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ECONNRESET, errno.ETIMEDOUT, errno.ECONNABORTED) and \
                small_mtu(path.destination.removeprefix("ip:")):
            raise OSError(errno.EMSGSIZE, os.strerror(errno.EMSGSIZE)) from error
        raise


def _session_tag(*parts: object) -> str:
    return hashlib.sha256(repr((machine_id(), *map(str, parts))).encode()).hexdigest()[:8]


def _session_name(tag: str) -> str:
    host = re.sub("[^A-Za-z0-9_-]", "_", socket.gethostname())
    return f"{host}-{tag}"


def _session_of(mapping: Mapping, by_tag: dict[str, str]) -> str:
    """Choose the session name: by default one per server, kept if the host is renamed."""
    tag = _session_tag(mapping.paths[0].destination, mapping.port)
    return mapping.session or by_tag.get(tag) or _session_name(tag)


def _map(mapping: Mapping, session: str, key: Optional[secret.Secret],
         unreachable: dict[tuple[Route, int], Exception]) -> str:
    """Map the disk over the first path that works. Given several, the kernel requires them all."""
    _load_module()
    options = (f"sessname={session} device_path={mapping.export} dest_port={mapping.port} "
               f"access_mode={mapping.access} hold_time={mapping.hold_time} alias={mapping.name}" +
               (f" key={key.load()}" if key else "") +
               (" write_through=1" if mapping.write_through else ""))
    with explained(f"cannot map {mapping.name} from {values.format_routes(mapping.paths)}", ADVICE):
        for path in mapping.paths:
            if (path, mapping.port) in unreachable:
                continue
            try:
                if not (SESSIONS / session).is_dir():
                    encryption.check_route(path)
                with _checking_mtu(path):
                    write(CONTROL / "map_device", f"{options} path={path}")
            except (OSError, Error) as error:
                if isinstance(error, OSError) and error.errno not in UNREACHABLE:
                    raise
                unreachable[path, mapping.port] = error
                continue
            link = CONTROL / "devices" / f"{mapping.export.replace('/', '!')}@{session}"
            return Disk(link.resolve()).node
        raise unreachable[mapping.paths[0], mapping.port]


def unmap(disk: Disk, force: bool) -> None:
    advice = {errno.EBUSY: ("it is in use", f"lsblk {disk.node} shows its user; --force fails its "
                                            "I/O instead, and may lose data")}
    with explained(f"cannot unmap {disk.alias or disk.node}", advice):
        disk.set("unmap_device", "force" if force else "normal")


def remap(disk: Disk) -> None:
    advice = {**ADVICE, errno.EALREADY: ("it is open", "there is nothing to do"),
              errno.ECONNABORTED: ("no path is up", "rnbdctl status shows the paths")}
    with explained(f"cannot remap {disk.alias or disk.node}", advice):
        disk.set("remap_device", 1)


def _replace(disk: Disk, force: bool, map_again: "partial[str]") -> str:
    unmap(disk, force)
    return map_again()


def _tune(disk: Disk, mapping: Mapping, key: Optional[secret.Secret]) -> None:
    with explained(f"cannot change mapping {mapping.name}"):
        disk.set("hold_time", mapping.hold_time)
        disk.set("key", key.load() if key else "")
        if mapping.write_through != disk.is_write_through:
            disk.set("write_through", int(mapping.write_through))


def _path_changes(session: str, wanted: Sequence[Route]) -> tuple[list[Route], list[Path]]:
    live = live_paths(session)
    return ([path for path in wanted if not any(map(path.describes, live))],
            [directory for found, directory in live.items()
             if not any(path.describes(found) for path in wanted)])


def _set_paths(session: str, wanted: Sequence[Route]) -> str:
    """Add and remove paths. None is removed unless all the new ones have connected."""
    if not (SESSIONS / session).is_dir():
        raise Error(f"session {session} has no mapping to add paths to", "fix the errors above")
    missing, extra = _path_changes(session, wanted)
    failures = []
    for path in missing:
        try:
            encryption.check_route(path)
            with explained(f"cannot add path {values.format_routes([path])}", UNREACHABLE), \
                    _checking_mtu(path):
                write(SESSIONS / session / "add_path", path)
        except Error as error:
            failures.append(error)
    if failures:
        raise failures[0]
    for directory in extra:
        with explained(f"cannot remove path {directory.name}"):
            write(directory / "remove_path", 1)
    return values.format_routes(wanted)


def plan_changes(plan: Plan, wanted: dict[str, Mapping], force: bool,
                 only: Optional[Collection[str]] = None, remove: bool = True) -> None:
    live = {disk.alias: disk for disk in disks() if disk.alias}
    by_tag = {path.name.rpartition("-")[2]: path.name for path in children(SESSIONS)}
    unreachable: dict[tuple[Route, int], Exception] = {}
    paths: dict[str, dict[Route, None]] = {}
    concerned: dict[str, None] = {}
    for name in live:
        if remove and name not in wanted and (only is None or name in only):
            plan.add("remove", "mapping", name, partial(unmap, live[name], force))
    for name, mapping in wanted.items():
        session, disk = _session_of(mapping, by_tag), live.get(name)
        paths.setdefault(session, {}).update(dict.fromkeys(mapping.paths))
        if only is not None and name not in only:
            continue
        with plan.entry():
            encryption.check(mapping)
            key = secret.read(mapping.secret_file, mapping.section.where("secret_file")) \
                if mapping.secret_file else None
            concerned[session] = None
            map_it = partial(_map, mapping, session, key, unreachable)
            if not disk:
                plan.add("add", "mapping", name, map_it)
            elif [session, mapping.export, mapping.access, str(mapping.port)] != [
                    *map(disk.get, ("session", "mapping_path", "access_mode", "dest_port"))]:
                plan.add("replace", "mapping", name, partial(_replace, disk, force, map_it))
            elif (str(mapping.hold_time), key.key_name if key else "", mapping.write_through) != (
                    disk.get("hold_time"), disk.get("key"), disk.is_write_through):
                plan.add("change", "mapping", name, partial(_tune, disk, mapping, key))
    for session in concerned:
        if not remove:
            paths[session].update({found: None for found in live_paths(session) if not any(
                path.describes(found) for path in paths[session])})
        routes = list(paths[session])
        if any(_path_changes(session, routes)) if (SESSIONS / session).is_dir() else routes[1:]:
            plan.add("change", "session", session, partial(_set_paths, session, routes))


def plan_stop(plan: Plan, force: bool) -> None:
    for disk in disks():
        if disk.alias:
            plan.add("remove", "mapping", disk.alias, partial(unmap, disk, force))


def discover(path: Route, port: int) -> list[dict[str, Any]]:
    _load_module()
    advice = {**UNREACHABLE,
              errno.EOPNOTSUPP: ("the server has no table of exports",
                                 "ask its operator for a device's path, and map that")}
    if os.access(DISCOVERY, os.W_OK):
        advice[errno.EACCES] = ("the server does not admit this host",
                                "check rnbd_server's allowed_clients there")
    session = _session_name(_session_tag("discover", os.getpid()))
    with explained(f"cannot ask {values.format_routes([path])}", advice), _checking_mtu(path):
        with open(DISCOVERY, "r+b", buffering=0) as device:
            device.write(f"sessname={session} path={path} dest_port={port}".encode())
            lines = zip(range(MAX_DISCOVERED), iter(partial(device.read, 4096), b""))
            entries = [dict(field.split("=") for field in line.decode().split())
                       for _, line in lines]
    return [{"name": entry["name"], "uuid": entry["uuid"], "size": int(entry["sectors"]) * 512,
             "access": entry["access"], "needs_secret": entry["key"] == "1"}
            for entry in sorted(entries, key=lambda entry: entry["name"])]
