# SPDX-License-Identifier: GPL-2.0-only
"""The result of a command: JSON data, text and an exit status."""
from dataclasses import dataclass
from typing import Any, Iterable

from ..text import printable


@dataclass
class Result:
    data: dict[str, Any]
    text: str
    status: int = 0


def lines(each: Iterable[str]) -> str:
    return "\n".join(map(printable, each))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
