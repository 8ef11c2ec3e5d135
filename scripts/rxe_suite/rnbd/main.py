# SPDX-License-Identifier: GPL-2.0-only
"""rnbdctl's command line and output."""
import argparse
import json
import os
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Any, Callable, NoReturn

from ..errors import Error, explained
from ..text import printable
from . import commands, config, values
from .commands import Result


class UsageError(Error):
    pass


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"see {self.prog} --help")


def typed(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"expected {error}, not {text!r}") from None
    return convert


def report(result: Result, as_json: bool) -> None:
    if as_json:
        errors = [{"message": error.message, "hint": error.hint} for error in result.errors]
        print(json.dumps({**result.data, "errors": errors}), flush=True)
        return
    if result.text:
        print(result.text, flush=True)
    for error in result.errors:
        print(f"rnbdctl: {printable(error.message)}\n  next: {printable(error.hint)}",
              file=sys.stderr)


def make_parser() -> Parser:
    name, route, port = typed(values.name), typed(values.route), typed(values.port)
    file = typed(lambda text: values.file(os.path.abspath(text)))
    encryption = 'optional (default), or required: only with "rxe secure"'
    common = Parser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("--json", action="store_true", help="print one JSON object")
    common.add_argument("--config", type=Path, metavar="FILE",
                        help=f"instead of {config.DEFAULT_PATH}")
    parser = Parser(prog="rnbdctl", parents=[common], allow_abbrev=False,
                    description="Export, map and inspect RNBD disks.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(word: str, function: Callable[..., Result], summary: str) -> Callable[..., object]:
        subparser = subparsers.add_parser(word, parents=[common], help=summary, description=summary,
                                          allow_abbrev=False)
        subparser.set_defaults(function=function)
        return subparser.add_argument

    add = command("export", commands.export, "offer a disk or a file, or change who may use it")
    add("name", type=name, metavar="NAME")
    add("device", type=file, metavar="DEVICE", nargs="?")
    add("--client", type=typed(values.clients), action="append", metavar="ADDRESS[/BITS]=RIGHT",
        help="none, ro, rw or migration; may be repeated")
    add("--secret-file", type=file, metavar="FILE", help="clients authenticate with this secret")
    add("--client-secret", type=typed(values.client_secret), action="append",
        metavar="ADDRESS[/BITS]=FILE", help="a client's own secret; omit FILE to remove it")
    add("--encryption", type=typed(values.encryption), help=encryption)
    add("--uuid", type=typed(values.uuid), help="the disk's serial number (default: a new one)")

    add = command("revoke", commands.revoke, "fence a client off an export permanently")
    add("name", type=name, metavar="NAME")
    add("address", type=typed(values.network), metavar="ADDRESS[/BITS]")

    add = command("unexport", commands.unexport, "stop offering a disk")
    add("name", metavar="NAME")
    add("--force", action="store_true", help="even if a client has it open")

    add = command("secret", commands.make_secret, "write a new secret to a file")
    add("file", type=file, metavar="FILE")

    add = command("discover", commands.discover, "list what a server offers this host")
    add("path", type=route, metavar="[SOURCE@]SERVER")
    add("--port", type=port, default=config.DEFAULT_PORT, help="default: %(default)s")

    add = command("map", commands.map_export, "make a server's export a disk of this host")
    add("export", type=typed(values.word), metavar="EXPORT")
    add("path", type=route, nargs="+", metavar="[SOURCE@]SERVER", help="one for each path")
    add("--name", type=name, help="on this host (default: the export's)")
    add("--access", type=typed(values.access), help="ro, rw (default) or migration")
    add("--secret-file", type=file, metavar="FILE", help="authenticate with this secret")
    add("--hold-time", type=typed(values.hold_time), metavar="SECONDS",
        help=f"how long I/O waits in an outage (default: {config.DEFAULT_HOLD_TIME})")
    add("--write-through", action="store_true", help="leave no write in the server's cache")
    add("--port", type=port, help=f"default: {config.DEFAULT_PORT}")
    add("--encryption", type=typed(values.encryption), help=encryption)
    add("--session", type=typed(values.session), help="default: one for each server")

    add = command("unmap", commands.unmap, "remove a mapped disk")
    add("name", metavar="NAME|DEVICE")
    add("--force", action="store_true", help="even if it is in use")

    add = command("remap", commands.remap, "open a fenced or refused disk again")
    add("name", metavar="NAME|DEVICE")

    command("status", commands.show_status, "show exports, mappings and paths (the default)")
    command("health", commands.show_health, "exit 0, 1 or 2 for well, degraded or failed")
    add = command("metrics", commands.show_metrics, "print metrics for Prometheus")
    add("--output", type=Path, metavar="FILE", help="replace this file in one step instead")
    command("check", commands.check, "read the file, and show what it says")

    sides = ("exports", "mappings")
    add = command("apply", commands.apply, "make the kernel match the file")
    add("--only", choices=sides)
    add("--dry-run", action="store_true", help="only show the changes")
    add("--force", action="store_true", help="also remove or replace what is in use")
    add("--keep-going", action="store_true", help="apply the valid entries despite errors")
    add("--retry", action="store_true", help="repeat until only errors in the file are left")

    add = command("stop", commands.stop, "unmap and unexport without changing the file")
    add("--only", choices=sides)
    add("--force", action="store_true", help="also unmap disks that are in use")
    add("--spare-own", action="store_true",
        help="at shutdown, leave the exports if this host maps one of them")
    return parser


def main() -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    os.environ["PATH"] = os.environ.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    show = partial(report, as_json="--json" in sys.argv)
    defaults = argparse.Namespace(config=config.DEFAULT_PATH, report=show)
    try:
        args = make_parser().parse_args(namespace=defaults)
        with explained("failed"):
            result = getattr(args, "function", commands.show_status)(args)
    except Error as error:
        show(Result({}, "", [error]))
        return 2 if isinstance(error, UsageError) else 1
    show(result)
    return 1 if result.errors else int(result.status)
