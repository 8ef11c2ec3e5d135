# SPDX-License-Identifier: GPL-2.0-only
"""Manages the server's exports through configfs."""
import errno
import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Collection, Optional
from uuid import UUID, uuid5

from ..errors import Error, explained
from ..system import children, machine_id, read, run, write
from . import devices, encryption, handover, secret, values
from .config import Export
from .plan import Plan

MODULE = Path("/sys/module/rnbd_server")
ROOT = Path("/sys/kernel/config/rnbd-server")
EXPORTS = ROOT / "exports"
OPEN_DEVICES = Path("/sys/class/rnbd-server/ctl/devices")
# This must never change, because the default uuid of every export is derived from it.
UUID_NAMESPACE = UUID("7d1c6b0e-52a4-4f0b-9a53-3c1e8f6d2b47")


@dataclass(frozen=True)
class LiveExport:
    name: str
    device: str
    dev: str
    uuid: str
    clients: values.Clients
    key: str
    client_keys: values.Secrets
    enabled: bool


@dataclass(frozen=True)
class Keys:
    """An export's secrets, read from their files."""
    shared: Optional[secret.Secret]
    own: dict[values.Network, secret.Secret]

    @staticmethod
    def of(export: Export) -> "Keys":
        where = export.section.where
        return Keys(secret.read(export.secret_file, where("secret_file"))
                    if export.secret_file else None,
                    {net: secret.read(file, where("client_secrets"))
                     for net, file in export.client_secrets.items()})

    def are_those_of(self, live: LiveExport) -> bool:
        return live.key == (self.shared.key_name if self.shared else "") and \
            live.client_keys == {net: key.key_name for net, key in self.own.items()}


def live_exports() -> dict[str, LiveExport]:
    return {path.name: LiveExport(path.name, read(path / "device"), read(path / "dev"),
                                  read(path / "uuid"), _live_rules(path / "clients"),
                                  read(path / "key"), _live_rules(path / "client_keys"),
                                  read(path / "enable") == "1")
            for path in children(EXPORTS)}


def _live_rules(file: Path) -> dict[values.Network, str]:
    """Read a list of rules from configfs. The kernel allows host bits in a prefix."""
    rules = (line.split() for line in read(file).splitlines())
    return {values.network(network, strict=False): value for network, value in rules}


def handles() -> list[Path]:
    """Return the sysfs directory of each device that each session has open."""
    return [handle for device in children(OPEN_DEVICES) for handle in children(device / "sessions")]


def _keeps_claims() -> bool:
    return (MODULE / "parameters/state_file").exists()


def _load_module() -> None:
    """Load the module with exports_only, so that no disk is ever open to every host."""
    if EXPORTS.is_dir():
        return
    if not MODULE.exists():
        run("modprobe", "rnbd_server", "exports_only=Y",
            hint="install rxe-suite's modules for this kernel")
        if not (MODULE / "parameters/exports_only").exists():
            run("rmmod", "rnbd_server")
    if not (MODULE / "parameters/exports_only").exists():
        raise Error("this rnbd_server has no table of exports",
                    "install rxe-suite's modules for this kernel, and run: rmmod rnbd_server")
    if not EXPORTS.is_dir():
        raise Error(f"there is no {EXPORTS}", "mount -t configfs none /sys/kernel/config")


def _uuid_of(export: Export) -> str:
    seed = os.fsencode("\0".join((machine_id(), export.name, export.device)))
    return export.uuid or str(uuid5(UUID_NAMESPACE, seed.hex()))


def _set_rights(export: Export, keys: Keys) -> None:
    """Set the clients and secrets, in an order that never grants extra access in between."""
    directory = EXPORTS / export.name
    if keys.shared:
        write(directory / "key", keys.shared.load())
    if keys.own:
        write(directory / "client_keys",
              values.format_clients({net: key.load() for net, key in keys.own.items()}, " "))
    write(directory / "clients", values.format_clients(export.clients, " "))
    for name, wanted in (("key", keys.shared), ("client_keys", keys.own)):
        if not wanted and read(directory / name):
            write(directory / name, "")


def _set_device(export: Export, loops: devices.Loops) -> None:
    directory = EXPORTS / export.name
    advice = {errno.EBUSY: (f"{export.device} is mounted, or otherwise in use",
                            "lsblk and rnbdctl status show its user"),
              errno.EOPNOTSUPP: (f"{export.device} is a zoned disk",
                                 "export a dm-zoned volume on it instead")}
    with explained(f"cannot export {export.name}", advice), loops.node_for(export.device) as node:
        write(directory / "device", node)
    if not devices.is_same(export.device, read(directory / "dev")):
        raise Error(f"cannot export {export.name}: {export.device} changed meanwhile", "try again")


def _publish(export: Export, live: Optional[LiveExport], keys: Keys,
             loops: devices.Loops) -> None:
    directory = EXPORTS / export.name
    advice = {errno.EBUSY: (f"a client has {export.device} open by its path",
                            "rnbdctl status shows which; unmap it there first"),
              errno.EEXIST: ("another export has its uuid", "rnbdctl status shows which"),
              errno.EMEDIUMTYPE: (f"{export.device} is not the disk that was exported before",
                                  "correct its device; or, to offer this disk, run: rnbdctl "
                                  f"export {export.name} --uuid $(uuidgen)")}
    _load_module()
    with explained(f"cannot export {export.name}", advice), ExitStack() as undo:
        if live:
            write(directory / "enable", 0)
        else:
            directory.mkdir()
            undo.callback(directory.rmdir)
        if not live or not devices.is_same(export.device, live.dev):
            try:
                _set_device(export, loops)
            except Error:
                if live and live.enabled and read(directory / "dev") == live.dev:
                    write(directory / "enable", 1)
                raise
        write(directory / "uuid", _uuid_of(export))
        _set_rights(export, keys)
        for writer in handover.take(export.name, _uuid_of(export)):
            if _keeps_claims():
                with open(directory / "adopt", "wb", buffering=0) as file:
                    file.write(os.fsencode(writer))
        write(directory / "enable", 1)
        undo.pop_all()


def _update(export: Export, keys: Keys) -> None:
    with explained(f"cannot change export {export.name}"):
        _set_rights(export, keys)


def _grow(live: LiveExport) -> None:
    with explained(f"cannot grow export {live.name}"):
        devices.grow(live.device)


def _remove(live: LiveExport) -> None:
    """Remove an export. Disable it first: unlike rmdir, that waits until the disk is flushed."""
    with explained(f"cannot remove export {live.name}"):
        write(EXPORTS / live.name / "enable", 0)
        (EXPORTS / live.name).rmdir()


def _listen(listening: bool) -> None:
    advice = {errno.EBUSY: ("a disk is stuck", "rnbdctl status shows which")}
    with explained(f"cannot {'start' if listening else 'stop'} listening", advice):
        write(ROOT / "listen", int(listening))


def _stop_listening() -> None:
    writers = [] if _keeps_claims() else [(live, handover.writers(name, handles()))
                                          for name, live in live_exports().items()]
    _listen(False)
    for live, found in writers:
        if found:
            with explained(f"cannot record the writers of export {live.name}"):
                handover.leave(live.name, live.uuid, live.dev, found)


def _check_unused(name: str, users: dict[str, str]) -> None:
    if name in users:
        raise Error(f"export {name} is in use by session {users[name]}",
                    "unmap it there, or add --force to fail that client's I/O")


def _plan_export(plan: Plan, export: Export, live: Optional[LiveExport], users: dict[str, str],
                 loops: devices.Loops) -> None:
    where = export.section.where
    encryption.check(export)
    keys = Keys.of(export)
    # Compare the paths first, so that rights can be revoked even if the device node has gone.
    if not live or not live.enabled or live.uuid != _uuid_of(export) or not (
            export.device in (live.device, devices.backing_file(live.dev)) or
            devices.is_same(export.device, live.dev)):
        devices.check(export.device, where("device"))
        _check_unused(export.name, users)
        plan.add("replace" if live else "add", "export", export.name,
                 partial(_publish, export, live, keys, loops))
        return
    if export.clients != live.clients or not keys.are_those_of(live):
        plan.add("change", "export", export.name, partial(_update, export, keys))
    if devices.has_grown(export.device, live.dev):
        plan.add("grow", "export", export.name, partial(_grow, live))


def plan_changes(plan: Plan, wanted: dict[str, Export], force: bool,
                 only: Optional[Collection[str]] = None, remove: bool = True) -> None:
    live, loops = live_exports(), devices.Loops()
    users = {} if force else {read(handle / "export"): handle.name for handle in handles()}
    for name in live:
        if remove and name not in wanted and (only is None or name in only):
            with plan.entry():
                _check_unused(name, users)
                plan.add("remove", "export", name, partial(_remove, live[name]))
    for name in wanted:
        if only is None or name in only:
            with plan.entry():
                _plan_export(plan, wanted[name], live.get(name), users, loops)
    if (only is None or (not live and plan.steps)) and read(ROOT / "listen") == "0":
        plan.add("start", "listener", "", partial(_listen, True))


def restrict(name: str, clients: values.Clients) -> None:
    """Set only the clients, so that no other problem with the export can prevent fencing."""
    with explained(f"cannot change export {name}"):
        write(EXPORTS / name / "clients", values.format_clients(clients, " "))


def plan_stop_listening(plan: Plan) -> None:
    """Always add the step, because the server may be listening in another network namespace."""
    if EXPORTS.is_dir():
        plan.add("stop", "listener", "", _stop_listening)


def plan_stop(plan: Plan) -> None:
    """Remove every export. Run this after the listener has stopped, so no client is fenced."""
    for name, live in live_exports().items():
        plan.add("remove", "export", name, partial(_remove, live))
