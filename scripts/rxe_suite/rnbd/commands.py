# SPDX-License-Identifier: GPL-2.0-only
"""The implementation of each rnbdctl command."""
import errno
import os
import signal
import time
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Callable, Optional
from uuid import uuid4

from .. import text
from ..errors import Error, explained
from ..system import Supervisor, is_shutting_down, locked, replace_file, run
from . import client, config, devices, edit, health, metrics, secret, server, status, values
from .edit import Edit
from .plan import Outcome, Plan

MAX_RETRY_DELAY = 8


@dataclass
class Result:
    data: dict[str, Any]
    text: str
    errors: list[Error] = field(default_factory=list)
    # The exit status, if there are no errors.
    status: int = 0


def _result(outcome: Outcome) -> Result:
    lines = [" ".join(filter(None, (change["action"], change["kind"], change["name"]))) +
             (f": {change['detail']}" if change["detail"] else "") for change in outcome.changes]
    return Result({"changes": outcome.changes}, "\n".join(map(text.printable, lines)) or
                  ("" if outcome.errors else "Nothing to change."), outcome.errors)


def _one_step(action: str, kind: str, name: str, step: Callable[[], object]) -> Result:
    plan = Plan()
    plan.add(action, kind, name, step)
    return _result(plan.carry_out())


def _given(args: Namespace, *names: str) -> dict[str, object]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _plan_for(change: Edit, wanted: config.Config, force: bool) -> Plan:
    plan = Plan()
    if change.kind == "export":
        server.plan_changes(plan, wanted.exports, force, only=[change.name])
    else:
        client.plan_changes(plan, wanted.mappings, force, only=[change.name])
    return plan


def _commit(change: Edit, force: bool) -> Result:
    """Apply a change to the kernel, and record it in the configuration file.

    Normally the file is written last, so that a failed change is not retried at every boot. For an
    existing export it is written first: if rnbdctl is killed in between, the next apply must not
    restore a right that the kernel has already revoked.
    """
    before = edit.load(change.path)
    plan = _plan_for(change, change.preview(), force)
    undo = None
    if change.kind == "export" and change.name in before.exports and not plan.problems:
        undo = change.save()
    outcome = plan.carry_out()
    # Record a new mapping even if adding one of its other paths has failed.
    if not outcome.errors or any(done["kind"] == "mapping" for done in outcome.changes):
        if (undo or change.save()) and not outcome.changes:
            outcome.changes.append({"action": "change", "kind": "file", "name": str(change.path),
                                    "detail": ""})
    elif (change.kind, change.name) in before.sections and \
            any(step.action == "replace" for step in plan.steps):
        if undo:
            undo()
        outcome.errors += _plan_for(change, before, force=False).carry_out().errors
    return _result(outcome)


def export(args: Namespace) -> Result:
    with locked("rnbdctl-exports"):
        old = edit.load(args.config).exports.get(args.name)
        settings: dict[str, object] = {}
        if args.device and old and os.path.realpath(args.device) != os.path.realpath(old.device):
            raise Error(f"export {args.name} is {old.device}",
                        f"choose another name, or first run: rnbdctl unexport {args.name}")
        if not old:
            if not args.device or not args.client:
                raise Error("a new export needs a device and a client",
                            f"rnbdctl export {args.name} DEVICE --client ADDRESS=rw")
            settings = {"device": devices.stable_name(args.device), "uuid": uuid4()}
        if args.client:
            clients = dict(old.clients if old else {})
            for rules in args.client:
                clients.update(rules)
            settings["clients"] = values.format_clients(clients)
        if args.client_secret:
            files = {**(old.client_secrets if old else {}), **dict(args.client_secret)}
            settings["client_secrets"] = values.format_clients(
                {net: os.path.abspath(file) for net, file in files.items() if file})
        settings.update(_given(args, "uuid", "secret_file", "encryption"))
        return _commit(Edit(args.config, "export", args.name, settings), force=False)


def _no_export(name: str) -> Error:
    return Error(f"there is no export {name}", "rnbdctl status lists them")


def unexport(args: Namespace) -> Result:
    with locked("rnbdctl-exports"):
        if args.name not in (*edit.load(args.config).exports, *server.live_exports()):
            raise _no_export(args.name)
        return _commit(Edit(args.config, "export", args.name, None), args.force)


def _without(clients: values.Clients, network: values.Network) -> values.Clients:
    """Revoke a network. It stays listed as "none", so that no wider prefix can admit it."""
    kept = {net: right for net, right in clients.items() if not values.contains(network, net)}
    return {**kept, network: "none"}


def _revoke_in_file(args: Namespace, old: Optional[config.Export]) -> None:
    if old:
        clients = values.format_clients(_without(old.clients, args.address))
        change = Edit(args.config, "export", args.name, {"clients": clients})
        change.preview()
        change.save()


def revoke(args: Namespace) -> Result:
    """Fence a client, even if the configuration file is invalid or cannot be written."""
    address, old, plan = values.format_network(args.address), None, Plan()
    with locked("rnbdctl-exports"):
        with plan.entry():
            old = edit.load(args.config).exports.get(args.name)
        live = server.live_exports().get(args.name)
        if not old and not live:
            raise (plan.problems or [_no_export(args.name)])[0]
        if not any(values.contains(net, args.address) or values.contains(args.address, net)
                   for each in (old, live) if each for net in each.clients):
            raise Error(f"{address} is not a client of export {args.name}",
                        "rnbdctl status lists its clients")
        # Write the file first: the kernel waits for the disk, and we may be killed meanwhile.
        with plan.entry():
            _revoke_in_file(args, old)
        for problem in plan.problems:
            problem.hint = "fix that and revoke again, or the next apply lets the client back in"
        if live:
            plan.add("change", "export", args.name,
                     partial(server.restrict, args.name, _without(live.clients, args.address)))
        return _result(plan.carry_out(despite_problems=True))


def make_secret(args: Namespace) -> Result:
    return _one_step("add", "secret", args.file, lambda: secret.create(args.file))


def discover(args: Namespace) -> Result:
    offers = client.discover(args.path, args.port)
    rows = [(offer["name"], text.size(offer["size"]), offer["access"],
             "yes" if offer["needs_secret"] else "no", offer["uuid"]) for offer in offers]
    return Result({"exports": offers}, text.table("EXPORT SIZE ACCESS SECRET UUID", rows) or
                  "The server offers this host nothing.")


def map_export(args: Namespace) -> Result:
    try:
        name = args.name or values.name(os.path.basename(args.export))
    except ValueError:
        raise Error(f"{args.export} is not valid as the mapping's name", "give --name") from None
    with locked("rnbdctl-mappings"):
        old = edit.load(args.config).mappings.get(name)
        if old and (old.export, old.paths[0].destination) != (args.export,
                                                              args.path[0].destination):
            raise Error(f"mapping {name} is {old.export} on {values.format_routes(old.paths)}",
                        f"give another --name, or first run: rnbdctl unmap {name}")
        settings: dict[str, object] = {"paths": values.format_routes(args.path)}
        if args.export != name:
            settings["export"] = args.export
        settings.update(_given(args, "port", "access", "hold_time", "session", "secret_file",
                               "encryption"))
        if args.write_through:
            settings["write_through"] = "yes"
        return _commit(Edit(args.config, "map", name, settings), force=False)


def _no_mapping(name: str) -> Error:
    return Error(f"there is no mapping {name}", "rnbdctl status lists them")


def unmap(args: Namespace) -> Result:
    with locked("rnbdctl-mappings"):
        name = args.name
        if name not in edit.load(args.config).mappings:
            disk = client.find(name)
            if not disk:
                raise _no_mapping(name)
            if not (name := disk.alias):
                return _one_step("remove", "mapping", disk.node,
                                 partial(client.unmap, disk, args.force))
        return _commit(Edit(args.config, "map", name, None), args.force)


def remap(args: Namespace) -> Result:
    disk = client.find(args.name)
    if not disk:
        raise _no_mapping(args.name)
    return _one_step("reopen", "mapping", disk.alias or disk.node, partial(client.remap, disk))


def _collect(args: Namespace, probe: bool = False) -> tuple[dict[str, Any], list[Error]]:
    """Collect the status. An invalid configuration file is reported, but does not prevent that."""
    errors, wanted = [], config.Config()
    try:
        wanted = edit.load(args.config)
    except Error as error:
        errors.append(error)
    return status.collect(wanted, args.config == config.DEFAULT_PATH, probe), errors


def show_status(args: Namespace) -> Result:
    data, errors = _collect(args, probe=True)
    return Result(data, status.render(data), errors)


def show_health(args: Namespace) -> Result:
    data, errors = _collect(args)
    level, reason = health.verdict(data, [error.message for error in errors])
    word = level.name.lower()
    return Result({"health": word, "reason": reason}, text.printable(f"{word}: {reason}"),
                  status=level)


def show_metrics(args: Namespace) -> Result:
    data, errors = _collect(args)
    page = metrics.render(data, health.verdict(data, [error.message for error in errors]).level)
    if not args.output:
        return Result({"metrics": page}, page)
    advice = {errno.ENOENT: ("there is no such directory", "install node_exporter, or make it")}
    with explained(f"cannot write {args.output}", advice):
        replace_file(args.output, f"{page}\n")
    return Result({}, "")


def _table(kind: str, entries: list[dict[str, Any]]) -> str:
    header = " ".join(entries[0]).upper().replace("NAME", kind) if entries else ""
    return text.table(header, [["" if value is None else value for value in each.values()]
                               for each in entries])


def check(args: Namespace) -> Result:
    wanted = config.load(args.config)
    exports = [{"name": each.name, "device": each.device, "uuid": each.uuid,
                "secret_file": each.secret_file, "clients": values.format_clients(each.clients),
                "client_secrets": values.format_clients(each.client_secrets),
                "encryption": each.encryption}
               for each in wanted.exports.values()]
    mappings = [{"name": each.name, "export": each.export, "port": each.port, "access": each.access,
                 "hold_time": each.hold_time, "session": each.session,
                 "secret_file": each.secret_file, "paths": values.format_routes(each.paths),
                 "encryption": each.encryption, "write_through": each.write_through}
                for each in wanted.mappings.values()]
    tables = filter(None, (_table("EXPORT", exports), _table("MAPPING", mappings)))
    return Result({"exports": exports, "mappings": mappings},
                  "\n\n".join(tables) or "The file has no exports or mappings.")


def _apply_once(args: Namespace) -> tuple[Outcome, list[Error]]:
    """Apply the file once. Also return the errors that only an edit of the file can fix."""
    keep_going, plan = args.keep_going or args.retry, Plan()
    kinds = {side: kind for side, kind in (("exports", "export"), ("mappings", "map"))
             if args.only in (None, side)}
    with ExitStack() as locks:
        for side in () if args.dry_run else kinds:
            locks.enter_context(locked(f"rnbdctl-{side}"))
        # A unit may be enabled before there is a file.
        has_file = args.config.exists() or not keep_going
        wanted = config.parse_sections(config.read_text(args.config), args.config) if has_file \
            else config.Config()
        wrong = wanted.errors(*kinds.values())
        plan.problems += wrong
        # Remove nothing if a section is invalid: it may describe something that is in use.
        if "exports" in kinds:
            server.plan_changes(plan, wanted.exports, args.force,
                                remove=has_file and not wanted.errors("export"))
        if "mappings" in kinds:
            client.plan_changes(plan, wanted.mappings, args.force,
                                remove=has_file and not wanted.errors("map"))
        outcome = plan.carry_out(despite_problems=keep_going, dry_run=args.dry_run)
    return outcome, wrong


def _give_up(number: int, frame: object) -> None:
    """Exit with an error, because systemd treats termination by SIGTERM as success."""
    raise SystemExit("rnbdctl: terminated before the file was applied")


def apply(args: Namespace) -> Result:
    """With --retry, reread the file for each attempt, and report each new result at once."""
    if not args.retry:
        return _result(_apply_once(args)[0])
    signal.signal(signal.SIGTERM, _give_up)
    supervisor = Supervisor()
    reported: Optional[list[str]] = None
    delay = 1
    while True:
        outcome, wrong = _apply_once(args)
        messages = [error.message for error in outcome.errors]
        finished = outcome.errors == wrong
        supervisor.notify(f"STATUS={text.printable('; '.join(messages)):.1000}",
                          *([] if finished and wrong else ["READY=1"]))
        # systemd abandons a mount whose disk appears too late, so start the mounts again.
        if supervisor.address and any(change["kind"] == "mapping" for change in outcome.changes):
            run("systemctl", "--no-block", "start", "remote-fs.target")
        if finished:
            return _result(outcome)
        if outcome.changes or messages != reported:
            args.report(_result(outcome))
        reported = messages
        time.sleep(delay)
        delay = min(delay + 1, MAX_RETRY_DELAY)


def _serves_itself() -> bool:
    return any((client.SESSIONS / handle.name).is_dir() for handle in server.handles())


def _stop_exports(args: Namespace) -> Outcome:
    if args.spare_own and _serves_itself() and is_shutting_down():
        return Outcome()
    sessions, exports = Plan(), Plan()
    server.plan_stop_listening(sessions)
    server.plan_stop(exports)
    outcome = sessions.carry_out()
    if not outcome.errors:
        outcome.add(exports.carry_out())
    return outcome


def _stop_mappings(args: Namespace) -> Outcome:
    plan = Plan()
    # Force the unmap at shutdown: without a network, held I/O would block the halt.
    client.plan_stop(plan, args.force or is_shutting_down())
    return plan.carry_out()


def stop(args: Namespace) -> Result:
    outcome = Outcome()
    for side, action in (("mappings", _stop_mappings), ("exports", _stop_exports)):
        if args.only in (None, side):
            with locked(f"rnbdctl-{side}"):
                outcome.add(action(args))
    return _result(outcome)
