# SPDX-License-Identifier: GPL-2.0-only
"""Access to the driver's debugfs files."""
import os
from pathlib import Path

from ..errors import Error
from .reports import Record, parse_all, require_diagnostics

DEBUGFS = Path("/sys/kernel/debug")


def file(name: str) -> Path:
    require_diagnostics()
    if not os.path.ismount(DEBUGFS):
        raise Error("debugfs is not mounted", f"mount -t debugfs none {DEBUGFS}")
    # Test access instead of the UID: under "rxe run", an ordinary user has the capabilities.
    if not os.access(DEBUGFS, os.X_OK, effective_ids=True):
        raise Error("only root may use debugfs", "run it as root")
    return DEBUGFS / "rdma_rxe" / name


def records(name: str) -> list[Record]:
    return parse_all(file(name).read_bytes())
