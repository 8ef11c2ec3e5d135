# SPDX-License-Identifier: GPL-2.0-only
"""fence_rnbd, Pacemaker's fence agent for RNBD disks. fence_rnbd(8) describes it."""
import argparse
import errno
import hashlib
import os
import sys
from typing import Callable

from ..errors import Error, explained
from ..text import printable
from . import client, reservation
from .reservation import WRITE_EXCLUSIVE_ALL_REGS, Reservation

STATUS_OFF = 2
METADATA = """\
<?xml version="1.0"?>
<resource-agent name="fence_rnbd" shortdesc="Fence agent for RNBD's persistent reservations">
  <longdesc>Takes a node's key off shared RNBD disks, so that it cannot write to them.</longdesc>
  <parameters>
    <parameter name="action" required="1">
      <getopt mixed="-o, --action=[action]"/><content type="string" default="off"/>
      <shortdesc lang="en">What to do</shortdesc>
    </parameter>
    <parameter name="devices" required="1">
      <getopt mixed="-d, --devices=[devices]"/><content type="string"/>
      <shortdesc lang="en">Names of mappings, or their devices, with commas between</shortdesc>
    </parameter>
    <parameter name="plug" required="0">
      <getopt mixed="-n, --plug=[node]"/><content type="string"/>
      <shortdesc lang="en">The name of the node</shortdesc>
    </parameter>
  </parameters>
  <actions>
    <action name="on" on_target="1" automatic="1"/>
    <action name="off"/>
    <action name="status"/>
    <action name="monitor"/>
    <action name="metadata"/>
    <action name="validate-all"/>
  </actions>
</resource-agent>"""
ADVICE = {
    errno.EBADE: ("this node has been fenced, or the disk has another kind of reservation",
                  "rnbdctl status on the server shows the reservation"),
    errno.EOPNOTSUPP: ("its server has no reservations for this host",
                       "give this host the right migration on an export"),
    errno.EROFS: ("it is mapped read-only", "map it with --access migration"),
    errno.ENOTCONN: ("it is closed", "rnbdctl status says why"),
    errno.ENOSPC: ("it has too many keys", "fence the nodes that have left the cluster"),
}


def key_of(node: str) -> int:
    """Derive a node's reservation key. All nodes and all versions must compute the same key."""
    return int.from_bytes(hashlib.sha256(os.fsencode(node)).digest()[:8], "big") or 1


def _read(disk: client.Disk) -> Reservation:
    return reservation.parse((disk.directory / "rnbd/reservation").read_text())


def _on(disk: client.Disk, key: int) -> None:
    reservation.register(disk.node, key)
    reservation.reserve(disk.node, key, WRITE_EXCLUSIVE_ALL_REGS)


def _own_key(disk: client.Disk) -> int:
    """Find this node's key by repeating the reservation with each registered key.

    The server accepts only the sender's own key, and the command changes nothing. It also returns
    only after all I/O of previously preempted nodes has finished.
    """
    for key in _read(disk).keys:
        try:
            reservation.reserve(disk.node, key, WRITE_EXCLUSIVE_ALL_REGS)
        except OSError as error:
            if error.errno != errno.EBADE:
                raise
        else:
            return key
    raise OSError(errno.EBADE, os.strerror(errno.EBADE))


def _off(disk: client.Disk, victim: int) -> None:
    """Preempt the victim's key. If two nodes fence each other, exactly one succeeds."""
    key = _own_key(disk)
    keys = _read(disk).keys
    if set(keys) == {victim}:
        raise Error(f"{disk.node}: no other node has a key, so the reservation would end",
                    "start the cluster on another node first")
    if victim in keys:
        reservation.preempt(disk.node, key, victim, WRITE_EXCLUSIVE_ALL_REGS)


def _is_on(disk: client.Disk, key: int) -> bool:
    """Whether the node can write. Without a reservation, it needs no key for that."""
    state = _read(disk)
    return key in state.keys or state.type == "none"


ACTIONS: dict[str, Callable[[client.Disk, int], object]] = {
    "on": _on, "off": _off, "status": _is_on, "monitor": lambda disk, key: _read(disk)}


def _options(words: list[str]) -> argparse.Namespace:
    """Parse the options. Pacemaker passes them on standard input, with others that we ignore."""
    parser = argparse.ArgumentParser(prog="fence_rnbd", description=__doc__)
    parser.add_argument("-o", "--action", default="off")
    parser.add_argument("-d", "--devices", default="", metavar="NAME|DEVICE[,...]")
    parser.add_argument("-n", "--plug", default="", metavar="NODE")
    options = parser.parse_args(words)
    for line in () if words else sys.stdin:
        name, _, value = map(str.strip, line.partition("="))
        if (name := "plug" if name == "port" else name) in options:
            setattr(options, name, value)
    return options


def _disks(names: str) -> list[client.Disk]:
    """Find the disks, in the same order on every node, so the first disk decides a race."""
    found = {name: client.find(name) for name in names.replace(",", " ").split()}
    for name, disk in found.items():
        if not disk:
            raise Error(f"there is no mapping {name}", "rnbdctl status lists them")
    return sorted(filter(None, found.values()), key=lambda disk: disk.serial)


def _run(options: argparse.Namespace) -> int:
    action = options.action.lower()
    if action == "metadata":
        print(METADATA)
        return 0
    if action not in (*ACTIONS, "validate-all"):
        raise Error(f"there is no action {action}", "see fence_rnbd(8)")
    if not options.devices.strip(", "):
        raise Error("no devices are given", "see fence_rnbd(8)")
    if action == "validate-all":
        return 0
    if action != "monitor" and not options.plug:
        raise Error("no node is given", "give --plug")

    results = []
    for disk in _disks(options.devices):
        with explained(f"{action} failed for {disk.alias or disk.node}", ADVICE):
            results.append(ACTIONS[action](disk, key_of(options.plug)))
    if action != "status":
        return 0
    print(f"Status: {'ON' if any(results) else 'OFF'}")
    return 0 if any(results) else STATUS_OFF


def main() -> int:
    try:
        return _run(_options(sys.argv[1:]))
    except Error as error:
        print(f"fence_rnbd: {printable(error.message)}\n  next: {printable(error.hint)}",
              file=sys.stderr)
        return 1
