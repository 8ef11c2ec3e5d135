# SPDX-License-Identifier: GPL-2.0-only
"""rxe up --persist: systemd units that run "rxe up" again at each boot."""
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Optional

from ..errors import Error
from ..system import read, run

UNITS = Path("/etc/systemd/system")
# Installed units outlive upgrades, so later releases must still recognise this line and accept the
# options in ExecStart.
MARK = '# Written by "rxe up --persist", version 1. "rxe down" removes it.'
HINT = "systemctl status"


def quoted(word: str) -> str:
    """Quote one word of a command line for systemd.service(5)."""
    raw = os.fsencode(word.replace("%", "%%").replace("$", "$$"))
    return re.sub(rb"[^\w/.:=%$-]", lambda char: b"\\x%02x" % char[0][0], raw).decode()


def check_possible(netdev: Optional[str]) -> None:
    if netdev and not re.fullmatch(r"[\w#+.=@-]+", netdev, re.ASCII):
        raise Error(f"udev cannot report the netdev name {netdev} to systemd", "rename it first")
    if not shutil.which("systemctl"):
        raise Error("--persist needs systemd", 'run "rxe up" from one of your boot scripts')


def enable(key: str, words: list[str], netdev: Optional[str]) -> str:
    """Write and enable a unit, and return its name.

    With a netdev, the unit runs whenever that netdev appears.
    """
    path = UNITS / f"rxe-up-{run('systemd-escape', '--', key, hint=HINT)}.service"
    if path.exists() and not read(path).startswith(MARK):
        raise Error(f'{path} exists, and "rxe up" did not write it', "remove it first")
    trigger = run("systemd-escape", "--path", "--suffix=device",
                  f"/sys/subsystem/net/devices/{netdev}", hint=HINT) if netdev else ""
    command = [sys.executable, os.path.realpath(sys.argv[0]), "up", *words]
    path.with_suffix(".new").write_text("\n".join([
        MARK, "[Unit]", "Description=Soft-RoCE device", "Documentation=man:rxe(8)",
        *([f"BindsTo={trigger}", f"After={trigger}"] if trigger else []),
        "Before=network-online.target rnbd-server-early.service rnbd-client.service",
        "", "[Service]", "Type=oneshot", "RemainAfterExit=yes",
        f"ExecStart={' '.join(map(quoted, command))}",
        "", "[Install]", f"WantedBy={trigger or 'multi-user.target'}", ""]))
    path.with_suffix(".new").replace(path)
    run("systemctl", "enable", path.name, hint=HINT)
    return path.name


def disable_all() -> list[str]:
    ours = [path for path in sorted(UNITS.glob("rxe-up-*.service")) if read(path).startswith(MARK)]
    for path in ours:
        run("systemctl", "disable", path.name, hint=HINT)
        path.unlink()
    return [path.name for path in ours]
