# SPDX-License-Identifier: GPL-2.0-only
"""Changes one section of the configuration file, and keeps its comments."""
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable, Optional

from ..errors import Error, explained
from ..system import locked, replace_file
from . import config, ini

TEMPLATE = f"""\
# RNBD exports and mappings. After an edit, run "rnbdctl apply". rnbd.conf(5) has
# every setting.
#
# [export data]
# device = /dev/vg0/data
# clients = 192.0.2.2=rw, 198.51.100.0/24=ro
# secret_file = /etc/rnbd/data.key
#
# [map data]
# paths = 192.0.2.1, 198.51.100.1
# hold_time = {config.DEFAULT_HOLD_TIME}
# secret_file = /etc/rnbd/data.key

[rnbd]
version = {config.VERSION}
"""

# Lines by number. A fractional number inserts text between two lines of the old file.
Lines = dict[float, str]


def _text(path: Path) -> str:
    return config.read_text(path) if path.exists() else TEMPLATE


def load(path: Path) -> config.Config:
    """Load the configuration, which is empty if there is no file yet."""
    return config.parse(_text(path), path)


def _replace(lines: Lines, setting: ini.Setting, text: str) -> None:
    """Replace a setting. A list on several lines becomes one line, and the comments are kept."""
    for number, comment in setting.comments.items():
        if number == setting.line:
            lines[number] = text + comment
        elif comment:
            lines[number] = comment.lstrip()
        else:
            del lines[number]


@dataclass(frozen=True)
class Edit:
    path: Path
    kind: str
    name: str
    # The settings to write, or None to remove the section.
    settings: Optional[dict[str, object]]

    def _edited(self) -> str:
        text = _text(self.path)
        section = config.parse(text, self.path).sections.get((self.kind, self.name))
        lines: Lines = dict(enumerate(text.rstrip("\n").split("\n"), 1))
        end = max(section.lines) if section else len(lines)
        if self.settings is None:
            for line in section.lines if section else ():
                del lines[line]
            if section and lines.get(section.line - 1) == "":
                del lines[section.line - 1]
        added = [] if section or self.settings is None else ["", f"[{self.kind} {self.name}]"]
        for name, value in (self.settings or {}).items():
            given = f"{name} = {ini.quote(str(value))}".strip()
            if section and name in section.settings:
                _replace(lines, section.settings[name], given)
            else:
                added.append(given)
        if added:
            lines[end + 0.5] = "\n".join(added)
        return "".join(f"{line}\n" for _, line in sorted(lines.items()))

    def preview(self) -> config.Config:
        """Return the edited configuration. Raise if it is invalid, or the file is not writable."""
        directory = self.path.resolve().parent
        with explained(f"cannot write {self.path}"):
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
        text = self._edited()
        try:
            result = config.parse(text, self.path)
        except Error as error:
            cause = error.message.removeprefix(str(self.path)).partition(" ")[2]
            raise Error(f"{self.kind} {self.name}: {cause}",
                        "rnbdctl check shows what is there; nothing was changed") from None
        if section := result.sections.get((self.kind, self.name)):
            section.line = 0
        return result

    def save(self) -> Optional[Callable[[], None]]:
        """Write the file. If that changes it, return a function that undoes the change."""
        with locked("rnbdctl-file"), explained(f"cannot write {self.path}"):
            old, new = _text(self.path), self._edited()
            if new == old:
                return None
            replace_file(self.path.resolve(), new)
        return partial(self._restore, old, new)

    def _restore(self, old: str, new: str) -> None:
        with locked("rnbdctl-file"), explained(f"cannot write {self.path}"):
            if _text(self.path) == new:
                replace_file(self.path.resolve(), old)
