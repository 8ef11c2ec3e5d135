# SPDX-License-Identifier: GPL-2.0-only
"""Formatting of human-readable output."""
from typing import Sequence


def printable(value: object) -> str:
    """Escape control characters. Some names come from peers, and must not control the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))


def size(count: int) -> str:
    unit = min(max(count.bit_length() - 1, 0) // 10, 6)
    return f"{count / 1024 ** unit:.4g}{'BKMGTPE'[unit]}"


def duration(nanoseconds: int) -> str:
    if not nanoseconds:
        return "-"
    return f"{nanoseconds / 1e6:.1f}ms" if nanoseconds >= 1e6 else f"{nanoseconds / 1e3:.0f}us"


def table(header: str, rows: Sequence[Sequence[object]]) -> str:
    """Format aligned columns. Return "" if there are no rows."""
    cells = [header.split(), *([printable(cell) or "-" for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return "\n".join(lines) if rows else ""
