# SPDX-License-Identifier: GPL-2.0-only
"""Changes one section of the configuration file, and keeps its comments."""
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from ..errors import Error, explained
from ..system import locked
from . import config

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


def _text(path: Path) -> str:
    return config.read_text(path) if path.exists() else TEMPLATE


def load(path: Path) -> config.Config:
    """Empty if there is no file yet."""
    return config.parse(_text(path), path)


@dataclass(frozen=True)
class Edit:
    path: Path
    kind: str
    name: str
    # Those to set. None removes the section.
    settings: Optional[dict[str, object]]

    def _edited(self) -> str:
        text = _text(self.path)
        section = config.parse(text, self.path).sections.get((self.kind, self.name))
        lines = dict(enumerate(text.rstrip("\n").split("\n"), 1))
        places = section.lines if section else {}
        end = max([section.line, *places.values()]) if section else len(lines)
        if self.settings is None:
            for line in (section.line, *places.values()) if section else ():
                del lines[line]
            if section and lines.get(section.line - 1) == "":
                del lines[section.line - 1]
        elif not section:
            lines[end] += f"\n\n[{self.kind} {self.name}]"
        given = {key: f"{key} = {value}".strip() for key, value in (self.settings or {}).items()}
        for setting in given.keys() & places:
            comment = re.search(r"\s+#.*", lines[places[setting]])
            lines[places[setting]] = given.pop(setting) + (comment[0] if comment else "")
        for added in given.values():
            lines[end] += f"\n{added}"
        return "".join(f"{line}\n" for line in lines.values())

    def preview(self) -> config.Config:
        """What the file would say. Fails if it would be wrong, or cannot be written."""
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

    def save(self) -> bool:
        """Returns whether the file has changed. A crash leaves the old one or the new one."""
        target = self.path.resolve()
        temporary = target.with_name(f".{target.name}.new")
        with locked("rnbdctl-file"), explained(f"cannot write {self.path}"):
            text = self._edited()
            if text == _text(self.path):
                return False
            with open(temporary, "w", encoding="utf-8", errors="surrogateescape") as file:
                os.fchmod(file.fileno(), target.stat().st_mode if target.exists() else 0o644)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(target)
            directory = os.open(target.parent, os.O_RDONLY)
            os.fsync(directory)
            os.close(directory)
        return True
