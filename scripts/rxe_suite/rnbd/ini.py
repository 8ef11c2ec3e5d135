# SPDX-License-Identifier: GPL-2.0-only
"""Splits the configuration file into sections and settings.

configparser is not used, because it gives no line numbers and stops at the first invalid line. Here
an invalid line affects only its own section.
"""
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from ..errors import Error

SEE_MANUAL = "fix that line, as rnbd.conf(5) describes"
LISTS, FILES = ("clients", "client_secrets", "paths"), ("device", "secret_file")
QUOTES = "\"'\u201c\u201d\u2018\u2019"

HEADER = re.compile(r"\[([^]]+)\](\s+[#;].*)?")
SETTING = re.compile(r"([^=]+?)\s*=(.*)")
# Matches the start of an address. No setting's name can match this.
ADDRESS = re.compile(rf"(?i)[,\s{QUOTES}]*(\d+\.\d|[0-9a-f]*:[0-9a-f]*:|ip:|gid:)")
QUOTED = re.compile(rf"\s*[{QUOTES}]([^{QUOTES}]*)[{QUOTES}](\s+[#;].*)?")


@dataclass
class Setting:
    value: str
    # For each line number of the setting: its trailing comment, with the space before it.
    comments: dict[int, str]

    @property
    def line(self) -> int:
        return min(self.comments)


@dataclass
class Section:
    kind: str
    name: str
    path: Path
    line: int
    settings: dict[str, Setting] = field(default_factory=dict)
    # The error of the section's first invalid line.
    error: Optional[Error] = None

    def where(self, setting: str = "") -> str:
        """Return the location for error messages. A section from the command line has line 0."""
        if not self.line:
            return f"{self.kind} {self.name}"
        return f"{self.path}:{self.settings.get(setting, self).line}"

    @property
    def lines(self) -> list[int]:
        return [self.line, *(line for each in self.settings.values() for line in each.comments)]


def _split(text: str, mark: str) -> tuple[str, str]:
    found = re.search(rf"\s+{mark}.*", text)
    return (text[:found.start()].strip(), found[0]) if found else (text.strip(), "")


def _value(name: str, text: str) -> tuple[str, str]:
    """Return the unquoted value and its comment. Raise ValueError if the text is ambiguous."""
    if quoted := QUOTED.fullmatch(text):
        return quoted[1], quoted[2] or ""
    literal, comment = _split(text, "#")
    if name in FILES and os.path.lexists(literal):
        return literal, comment
    value, comment = _split(text, "[#;]")
    if name not in LISTS:
        return value, comment
    if comment.lstrip().startswith(";") and ADDRESS.match(comment.lstrip()[1:]):
        raise ValueError("cannot tell whether ; starts a comment: write , before an item, or # "
                         "before a comment")
    return re.sub(f"[{QUOTES}]", "", value).removesuffix("\\"), comment


def quote(value: str) -> str:
    """Quote a path that contains " ;", which would start a comment while the file is missing."""
    return f'"{value}"' if re.search(r"\s;", value) and QUOTED.fullmatch(f'"{value}"') else value


def _header(line: str, path: Path, number: int) -> Section:
    found = HEADER.fullmatch(line)
    kind, _, name = " ".join((found[1] if found else "").split()).partition(" ")
    return Section(kind.lower(), name.strip(QUOTES), path, number)


def _add_line(section: Section, line: str, number: int) -> None:
    """Add a line to a section. A ValueError never quotes the line, which may hold a secret."""
    last = next(reversed(section.settings), "")
    if last in LISTS and ADDRESS.match(line):
        value, section.settings[last].comments[number] = _value(last, line)
        section.settings[last].value += f", {value}"
        return
    if not (found := SETTING.fullmatch(line)):
        raise ValueError("expected [SECTION] or SETTING = VALUE")
    name = found[1].lower().replace("-", "_")
    if name in section.settings:
        raise ValueError("this is given twice")
    value, comment = _value(name, found[2])
    section.settings[name] = Setting(value, {number: comment})


def sections(text: str, path: Path) -> list[Section]:
    result: list[Section] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith(("#", ";")):
            continue
        if line.startswith("["):
            result.append(_header(line, path, number))
            if result[-1].kind:
                continue
        if not result:
            raise Error(f"{path}:{number}: expected [rnbd], in UTF-8", SEE_MANUAL)
        try:
            _add_line(result[-1], line, number)
        except ValueError as error:
            result[-1].error = result[-1].error or Error(f"{path}:{number}: {error}", SEE_MANUAL)
    return result
