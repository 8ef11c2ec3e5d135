# SPDX-License-Identifier: GPL-2.0-only
"""Reads the configuration file, which rnbd.conf(5) describes."""
import configparser
import errno
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterator, Optional

from ..errors import Error, explained
from . import values

DEFAULT_PATH = Path("/etc/rnbd/rnbd.conf")
VERSION = "1"
DEFAULT_PORT = 1234
# As NVMe's ctrl_loss_tmo.
DEFAULT_HOLD_TIME = 600
SEE_MANUAL = "mend that line, as rnbd.conf(5) describes; nothing was changed"

SETTINGS: dict[str, dict[str, Callable[[str], Any]]] = {
    "rnbd": {"version": str},
    "export": {"device": values.file, "clients": values.clients, "uuid": values.uuid,
               "secret_file": values.file},
    "map": {"paths": values.routes, "export": values.word, "port": values.port,
            "access": values.access, "hold_time": values.hold_time, "session": values.session,
            "secret_file": values.file},
}
REQUIRED = {"rnbd": "version", "export": "device", "map": "paths"}


@dataclass
class Section:
    kind: str
    name: str
    path: Path
    line: int
    lines: dict[str, int]

    def where(self, setting: str = "") -> str:
        """Line 0 stands for a section that comes from the command line."""
        if not self.line:
            return f"{self.kind} {self.name}"
        return f"{self.path}:{self.lines.get(setting, self.line)}"


@dataclass
class Export:
    section: Section
    name: str
    device: str
    clients: values.Clients = field(default_factory=dict)
    uuid: Optional[str] = None
    secret_file: Optional[str] = None


@dataclass
class Mapping:
    section: Section
    name: str
    export: str
    paths: tuple[values.Route, ...]
    port: int = DEFAULT_PORT
    access: str = "rw"
    hold_time: int = DEFAULT_HOLD_TIME
    session: Optional[str] = None
    secret_file: Optional[str] = None


@dataclass
class Config:
    exports: dict[str, Export] = field(default_factory=dict)
    mappings: dict[str, Mapping] = field(default_factory=dict)
    sections: dict[tuple[str, str], Section] = field(default_factory=dict)


class _Parser(configparser.RawConfigParser):
    """Also notes the line of each header and setting."""
    SECTCRE = re.compile(r"\[(?P<header>[^]]+)\]$")

    def __init__(self) -> None:
        super().__init__(delimiters=("=",), inline_comment_prefixes=("#",), default_section="")
        self.places: list[tuple[int, dict[str, int]]] = []
        self._line = 0

    def optionxform(self, optionstr: str) -> str:
        setting = optionstr.lower().replace("-", "_")
        if self._line:
            self.places[-1][1][setting] = self._line
        return setting

    def lines_of(self, text: str) -> Iterator[str]:
        for self._line, line in enumerate(text.split("\n"), 1):
            count = len(self)
            # An indented line would continue the one before it.
            yield line.strip()
            if len(self) > count:
                self.places.append((self._line, {}))
        self._line = 0


def _sections(text: str, path: Path) -> Iterator[tuple[Section, dict[str, str]]]:
    parser = _Parser()
    # A wrong line is not repeated, since it may be a secret.
    try:
        parser.read_file(parser.lines_of(text))
    except configparser.MissingSectionHeaderError as error:
        raise Error(f"{path}:{error.lineno}: expected [rnbd], in UTF-8", SEE_MANUAL) from None
    except configparser.ParsingError as error:
        raise Error(f"{path}:{error.errors[0][0]}: expected [SECTION] or SETTING = VALUE",
                    SEE_MANUAL) from None
    except (configparser.DuplicateSectionError, configparser.DuplicateOptionError) as error:
        raise Error(f"{path}:{error.lineno}: this is given twice", SEE_MANUAL) from None
    for header, (line, lines) in zip(parser.sections(), parser.places):
        kind, _, name = " ".join(header.split()).partition(" ")
        yield Section(kind.lower(), name, path, line, lines), dict(parser.items(header))


def _convert(section: Section, setting: str, parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        # What stands in place of a secret's file may be the secret.
        found = "" if setting == "secret_file" else f", not {text!r}"
        raise Error(f"{section.where(setting)}: {setting or section.kind}: expected {error}{found}",
                    SEE_MANUAL) from None


def _settings(section: Section, texts: dict[str, str]) -> dict[str, Any]:
    known = SETTINGS.get(section.kind)
    if not known or (section.kind == "rnbd" and section.name):
        raise Error(f"{section.where()}: expected [rnbd], [export NAME] or [map NAME]", SEE_MANUAL)
    if section.kind != "rnbd":
        _convert(section, "", values.name, section.name)
    for setting in texts:
        if setting not in known:
            raise Error(f"{section.where(setting)}: expected one of: {', '.join(known)}",
                        SEE_MANUAL)
    if REQUIRED[section.kind] not in texts:
        raise Error(f"{section.where()}: {REQUIRED[section.kind]} is missing", SEE_MANUAL)
    return {setting: _convert(section, setting, known[setting], text)
            for setting, text in texts.items()}


def _check_version(sections: list[tuple[Section, dict[str, str]]], path: Path) -> None:
    """Before all else, which a later version may write differently."""
    for section, texts in sections:
        if section.kind != "rnbd":
            continue
        if (version := texts.get("version", VERSION)) != VERSION:
            raise Error(f"{section.where('version')}: this rnbdctl reads version {VERSION}, not "
                        f"{version!r}", "install a newer rxe-suite; nothing was changed"
                        if version.isdigit() else SEE_MANUAL)
        return
    raise Error(f"{path}:1: the [rnbd] section is missing",
                f"start the file with [rnbd] and version = {VERSION}; nothing was changed")


def _check_clashes(config: Config) -> None:
    owners: dict[object, Section] = {}

    def claim(section: Section, setting: str, *value: object) -> None:
        other = owners.setdefault((setting, *value), section)
        if other is not section:
            raise Error(f"{section.where(setting)}: {other.kind} {other.name} has the same "
                        f"{setting}", SEE_MANUAL)

    for export in config.exports.values():
        claim(export.section, "device", export.device)
        claim(export.section, "uuid", export.uuid or export.name)
    ports: dict[str, int] = {}
    for mapping in config.mappings.values():
        claim(mapping.section, "export", mapping.export,
              mapping.session or (mapping.paths[0].destination, mapping.port))
        if mapping.session and ports.setdefault(mapping.session, mapping.port) != mapping.port:
            raise Error(f"{mapping.section.where('port')}: session {mapping.session} has another "
                        "port", SEE_MANUAL)


def parse(text: str, path: Path) -> Config:
    config = Config()
    sections = list(_sections(text, path))
    _check_version(sections, path)
    for section, texts in sections:
        settings, name = _settings(section, texts), section.name
        if config.sections.setdefault((section.kind, name), section) is not section:
            raise Error(f"{section.where()}: this is given twice", SEE_MANUAL)
        if section.kind == "export":
            config.exports[name] = Export(section, name, **settings)
        elif section.kind == "map":
            config.mappings[name] = Mapping(section, name, settings.pop("export", name), **settings)
    _check_clashes(config)
    return config


def read_text(path: Path) -> str:
    advice = {errno.ENOENT: ("there is no such file", "rnbdctl export and rnbdctl map create it")}
    with explained(f"cannot read {path}", advice):
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")


def load(path: Path) -> Config:
    return parse(read_text(path), path)
