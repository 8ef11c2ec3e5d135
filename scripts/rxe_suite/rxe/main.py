# SPDX-License-Identifier: GPL-2.0-only
"""rxe's command line and output."""
import argparse
import errno
import ipaddress
import json
import os
import re
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Any, Callable, Optional

from ..errors import Error, explained
from ..text import printable
from . import (capture, check, child, container, fault, nodes, run, secure, strict, switch, top, up,
               why)
from .devices import search_path
from .result import Result

MAX_COUNT = (1 << 31) - 1
NEED_COMMAND = (check.check, capture.capture, nodes.execute, run.run)
TAKE_COMMAND = (fault.add, switch.partition, switch.shape)


def integer(low: int, high: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,20}", text) or not low <= int(text) <= high:
            raise argparse.ArgumentTypeError(f"expected {low} to {high}, not {text!r}")
        return int(text)
    return convert


def share(text: str) -> int:
    """Parse a percentage, and return it in parts per million."""
    if not re.fullmatch(r"[0-9]*\.?[0-9]+%", text) or not 1e-4 <= float(text[:-1]) <= 100:
        raise argparse.ArgumentTypeError(f"expected 0.0001% to 100%, not {text!r}")
    return round(float(text[:-1]) * 1e4)


def seconds(text: str) -> float:
    if not 0.1 <= float(text) <= 3600:
        raise argparse.ArgumentTypeError(f"expected 0.1 to 3600, not {text!r}")
    return float(text)


def address(text: str) -> str:
    if "/" not in text:
        raise argparse.ArgumentTypeError(f"expected ADDRESS/BITS, not {text!r}")
    return str(ipaddress.ip_interface(text))


def device_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,62}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"expected up to 63 letters, digits and _.-, not {text!r}")
    return text


def rate(text: str) -> int:
    """Parse a rate, and return it in bits per second.

    "mbps" is rejected, because tc reads it as bytes and most people mean bits.
    """
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?([kmg])bit(?:/s)?", text.lower())
    bits: float = float(match[1]) * 1000 ** " kmg".index(match[2]) if match else 0
    if not 1e4 <= bits <= 1e11:
        raise argparse.ArgumentTypeError(f"expected 10kbit to 100gbit, not {text!r}")
    return round(bits)


def error_number(text: str) -> int:
    for number, name in errno.errorcode.items():
        if name == text.upper():
            return number
    raise argparse.ArgumentTypeError(f"expected a name such as ENOMEM, not {text!r}")


FAULT_OPTIONS: dict[str, dict[str, Any]] = {
    "qp": dict(type=integer(1, (1 << 24) - 1), metavar="N", help="only this QP"),
    "nth": dict(type=integer(1, MAX_COUNT), metavar="N", help="only the Nth"),
    "share": dict(type=share, metavar="PERCENT", help="only this share, such as 1%%"),
    "seed": dict(type=integer(0, (1 << 32) - 1), metavar="N", help="seed for --share"),
    "times": dict(type=integer(1, MAX_COUNT), metavar="N", help="at most this often"),
    "opcode": dict(type=str.upper, metavar="NAME", help="only opcodes with this in their name"),
    "incoming": dict(action="store_true", help="those that arrive, not those that leave"),
    "ms": dict(type=integer(1, 3600000), metavar="N", help="for this many milliseconds"),
    "status": dict(type=str.upper, choices=fault.STATUSES, metavar="STATUS",
                   help="such as RETRY_EXC_ERR (default: GENERAL_ERR)"),
    "object": dict(choices=fault.OBJECTS, help="only this kind"),
    "errno": dict(type=error_number, metavar="NAME", help="default: ENOMEM"),
}


def make_parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    common.add_argument("--json", action="store_true", help="print JSON")
    parser = argparse.ArgumentParser(prog="rxe", parents=[common], allow_abbrev=False,
                                     description="Set up, explain and test programs on Soft-RoCE.")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    pid = integer(1, MAX_COUNT)

    def command(parent: Any, word: str, function: Callable[..., Result], summary: str,
                usage: Optional[str] = None) -> Any:
        subparser = parent.add_parser(word, parents=[common], help=summary, description=summary,
                                      allow_abbrev=False, usage=usage)
        subparser.set_defaults(function=function, parser=subparser)
        return subparser

    add = command(commands, "up", up.up, "load the modules and add a device").add_argument
    add("netdev", nargs="?", metavar="NETDEV", help="default: a new, private one")
    add("--address", type=address, metavar="ADDRESS/BITS", help="give the netdev this address")
    add("--name", type=device_name, metavar="DEVICE", help="default: the first free rxeN")
    add("--nodes", type=integer(1, nodes.MAX_NODES), metavar="N",
        help="make N hosts with a device each, on one switch")
    add("--pair", action="store_const", dest="nodes", const=2, help="the same as --nodes 2")
    add("--persist", action="store_true", help="do it again at each boot")
    command(commands, "down", up.down, 'remove what "rxe up" has made')
    secure.add_arguments(command(commands, "secure", secure.secure, "encrypt all RoCE with IPsec"))
    command(commands, "exec", nodes.execute, "run a command on a node",
            "rxe exec NODE -- COMMAND...").add_argument("node", metavar="NODE")
    add = command(commands, "rsh", nodes.rsh, "run a shell command on a node; mpirun uses this",
                  "rxe rsh NODE WORD...").add_argument
    add("node", metavar="NODE")
    add("words", nargs=argparse.REMAINDER, metavar="WORD")

    add = command(commands, "why", why.why, "say why QPs are stuck or have failed").add_argument
    add("pid", type=pid, nargs="?", metavar="PID")
    add("--qp", type=integer(1, (1 << 24) - 1), metavar="N", help="only this QP")
    add("--history", action="store_true", help="show the last posts, completions and states")
    add("--all", action="store_true", help="do not group similar findings")
    add("--exit-code", action="store_true", help="end with status 3 if something is stuck")
    add = command(commands, "top", top.top, "show rates by process and by QP").add_argument
    add("pid", type=pid, nargs="?", metavar="PID")
    add("--interval", type=seconds, default=1.0, metavar="SECONDS", help="default: 1")
    add("--count", type=integer(1, MAX_COUNT), metavar="N", help="end after N screens")

    kinds = command(commands, "fault", fault.show, "inject a fault, or list them").add_subparsers(
        title="faults", metavar="FAULT", dest="kind")
    for word, kind in fault.KINDS.items():
        add = command(kinds, word, fault.add, kind.summary,
                      f"rxe fault {word} [OPTION...] [-- COMMAND...]").add_argument
        add("--device", help="only this device")
        add("--pid", type=pid, help="only this process and its descendants")
        for name in kind.options:
            add(f"--{name}", **FAULT_OPTIONS[name])
    command(kinds, "partition", switch.partition, "cut these nodes off from the others",
            "rxe fault partition NODE... [-- COMMAND...]").add_argument(
        "nodes", nargs="+", metavar="NODE")
    add = command(kinds, "shape", switch.shape, "delay or limit the links of these nodes",
                  "rxe fault shape NODE... [--ms N] [--rate RATE] [-- COMMAND...]").add_argument
    add("nodes", nargs="+", metavar="NODE")
    add("--ms", type=integer(1, 60000), metavar="N", help="milliseconds in each direction")
    add("--rate", type=rate, help="in each direction, such as 100mbit")
    command(kinds, "heal", switch.heal, "end the partitions and shaping of these nodes, or of all"
            ).add_argument("nodes", nargs="*", metavar="NODE")
    add = command(kinds, "clear", fault.clear, "remove one fault, or all").add_argument
    add("id", type=integer(1, MAX_COUNT), nargs="?", metavar="NUMBER")

    check.add_options(command(commands, "check", check.check, "find misuse of verbs in a program",
                              "rxe check [OPTION...] -- COMMAND...").add_argument, integer)

    add = command(commands, "strict", strict.strict, "be as strict as hardware").add_argument
    add("switch", nargs="?", choices=("on", "off"), help="off also restores the limits")
    add("--device", help="default: all")
    add("--like", type=Path, metavar="FILE", help="the limits in a card's ibv_devinfo -v")
    for name, most in strict.LIMITS.items():
        add(f"--{name.replace('_', '-')}", type=integer(int(name != "max_inline_data"), most),
            metavar="N")

    add = command(commands, "capture", capture.capture, "write the packets to a pcap file",
                  "rxe capture [--device DEVICE] FILE -- COMMAND...").add_argument
    add("file", type=Path, metavar="FILE")
    add("--device", help="default: all")

    add = command(commands, "run", run.run, "run a command in a guest, without privileges",
                  "rxe run [OPTION...] [FAULT [OPTION...]] -- COMMAND...").add_argument
    add("--check", action="store_true", help="under rxe check")
    add("--strict", action="store_true", help="with the strict profile, and rxe check")
    add("--kernel", default="stock", metavar="NAME", help='one of those in "make help"')
    add("--memory", type=integer(256, 1 << 20), default=2048, metavar="MIB", help="default: 2048")
    add("--cpus", type=integer(1, 64), default=2, metavar="N", help="default: 2")
    add("--nodes", type=integer(1, nodes.MAX_NODES), metavar="N",
        help="on the first node of a cluster")
    add("--timeout", type=integer(1, run.MAX_SECONDS), default=run.MAX_SECONDS, metavar="SECONDS",
        help="then say why it hangs, and end with status 124")
    add("fault", nargs=argparse.REMAINDER, metavar="FAULT", help='as for "rxe fault"')
    command(commands, "hook", container.hook, "give a container a device; Podman runs this")
    return parser


def conflict(args: argparse.Namespace) -> Optional[str]:
    def given(name: str) -> bool:
        return getattr(args, name, None) is not None

    if args.command == [] or (args.function in NEED_COMMAND and not args.command):
        return "give the program to run after --"
    if args.command and args.function not in (*NEED_COMMAND, *TAKE_COMMAND):
        return "this takes no program to run"
    if args.command and (given("pid") or given("qp")):
        return "--pid and --qp are for programs that are running already"
    if args.function is up.up and args.nodes and any(map(given, ("netdev", "address", "name"))):
        return "a cluster makes its own netdevs, addresses and names"
    if args.function is nodes.rsh and not args.words:
        return "give the words of a shell command"
    if args.function is switch.shape and not args.ms and not args.rate:
        return "give --ms, --rate or both"
    if given("nth") and given("share"):
        return "give either --nth or --share"
    if getattr(args, "kind", None) == "reorder" and not any(map(given, fault.SELECTORS)):
        return "say which packets fall behind, with --nth, --share, --opcode or --times"
    if given("seed") and not given("share") and args.function is fault.add:
        return "--seed needs --share"
    if given("opcode") and not given("nth") and not args.command and args.kind in fault.AT_ONCE:
        return "--opcode needs --nth"
    return None


def report(args: argparse.Namespace, result: Result) -> None:
    """Print the result. Use standard error if a command is run, which keeps standard output."""
    print(json.dumps(result.data) if "json" in args else result.text, flush=True,
          file=sys.stderr if args.command else sys.stdout)


def parse(words: list[str]) -> argparse.Namespace:
    end = words.index("--") if "--" in words and words[0] != "rsh" else len(words)
    args = make_parser().parse_args(words[:end])
    args.command = words[end + 1:] if end < len(words) else None
    args.report = partial(report, args)
    if message := conflict(args):
        args.parser.error(message)
    if args.function is run.run and args.fault:
        parse(["fault", *args.fault, *words[end:]])
    return args


def main() -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    args = parse(sys.argv[1:])
    try:
        if not args.command and args.function is not nodes.rsh:
            os.environ["PATH"] = search_path()
        elif args.command and args.function is not run.run:
            child.check(args.command)
        with explained("failed"):
            result: Result = args.function(args)
    except Error as error:
        print(f"rxe: {printable(error.message)}\n  next: {printable(error.hint)}", file=sys.stderr)
        return 1
    args.report(result)
    return result.status
