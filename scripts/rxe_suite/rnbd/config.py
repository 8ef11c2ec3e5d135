# SPDX-License-Identifier: GPL-2.0-only
"""Reads the configuration file, which rnbd.conf(5) describes."""
import errno
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Optional

from ..errors import Error, explained
from . import ini, values
from .ini import SEE_MANUAL, Section

DEFAULT_PATH = Path("/etc/rnbd/rnbd.conf")
VERSION = "1"
DEFAULT_PORT = 1234
# The same as the default of NVMe's ctrl_loss_tmo.
DEFAULT_HOLD_TIME = 600

SETTINGS: dict[str, dict[str, Callable[[str], Any]]] = {
    "rnbd": {"version": str},
    "export": {"device": values.file, "clients": values.clients, "uuid": values.uuid,
               "secret_file": values.file, "client_secrets": values.client_secrets,
               "encryption": values.encryption},
    "map": {"paths": values.routes, "export": values.word, "port": values.port,
            "access": values.access, "hold_time": values.hold_time, "session": values.session,
            "secret_file": values.file, "encryption": values.encryption,
            "write_through": values.switch},
}
REQUIRED = {"rnbd": "version", "export": "device", "map": "paths"}


@dataclass
class Export:
    section: Section
    name: str
    device: str
    clients: values.Clients = field(default_factory=dict)
    uuid: Optional[str] = None
    secret_file: Optional[str] = None
    client_secrets: values.Secrets = field(default_factory=dict)
    encryption: str = "optional"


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
    encryption: str = "optional"
    write_through: bool = False


@dataclass
class Config:
    exports: dict[str, Export] = field(default_factory=dict)
    mappings: dict[str, Mapping] = field(default_factory=dict)
    sections: dict[tuple[str, str], Section] = field(default_factory=dict)
    # The invalid sections, which are not in exports or mappings.
    wrong: list[tuple[Section, Error]] = field(default_factory=list)

    def errors(self, *kinds: str) -> list[Error]:
        """Return the errors in sections of these kinds, and in sections with an invalid header."""
        return [error for section, error in self.wrong
                if section.kind in kinds or section.kind not in ("export", "map")]


def _convert(section: Section, setting: str, parse: Callable[[str], Any], text: str) -> Any:
    try:
        return parse(text)
    except ValueError as error:
        # Do not quote the value: the user may have typed the secret instead of its file.
        found = "" if "secret" in setting else f", not {text!r}"
        raise Error(f"{section.where(setting)}: {setting or section.kind}: expected {error}{found}",
                    SEE_MANUAL) from None


def _settings(section: Section) -> dict[str, Any]:
    if section.error:
        raise section.error
    texts = {name: setting.value for name, setting in section.settings.items()}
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


def _check_version(sections: list[Section], path: Path) -> None:
    """Check the version first, because a later version may have a different syntax."""
    for section in sections:
        if section.kind != "rnbd":
            continue
        version = section.settings["version"].value if "version" in section.settings else VERSION
        if version != VERSION:
            raise Error(f"{section.where('version')}: this rnbdctl reads version {VERSION}, not "
                        f"{version!r}", "install a newer rxe-suite; nothing was changed"
                        if version.isdigit() else SEE_MANUAL)
        _settings(section)
        return
    raise next((section.error for section in sections if section.error), Error(
        f"{path}:1: the [rnbd] section is missing",
        f"start the file with [rnbd] and version = {VERSION}; nothing was changed"))


class _Clashes:
    """Detects two sections that use the same device, uuid or export, or conflicting ports."""

    def __init__(self) -> None:
        self._owners: dict[object, Section] = {}
        self._ports: dict[str, int] = {}

    def _claim(self, section: Section, setting: str, *value: object) -> None:
        other = self._owners.setdefault((setting, *value), section)
        if other is not section:
            raise Error(f"{section.where(setting)}: {other.kind} {other.name} has the same "
                        f"{setting}", SEE_MANUAL)

    def add_export(self, export: Export) -> Export:
        self._claim(export.section, "device", export.device)
        self._claim(export.section, "uuid", export.uuid or export.name)
        return export

    def add_mapping(self, mapping: Mapping) -> Mapping:
        session = mapping.session
        self._claim(mapping.section, "export", mapping.export,
                    session or (mapping.paths[0].destination, mapping.port))
        if session and self._ports.setdefault(session, mapping.port) != mapping.port:
            raise Error(f"{mapping.section.where('port')}: session {session} has another port",
                        SEE_MANUAL)
        return mapping


def _add(config: Config, section: Section, clashes: _Clashes) -> None:
    name = section.name
    if section.kind and config.sections.setdefault((section.kind, name), section) is not section:
        # Drop both sections, because it is unclear which one the user meant.
        if section.kind == "export":
            config.exports.pop(name, None)
        elif section.kind == "map":
            config.mappings.pop(name, None)
        raise Error(f"{section.where()}: this is given twice", SEE_MANUAL)
    settings = _settings(section)
    if section.kind == "export":
        config.exports[name] = clashes.add_export(Export(section, name, **settings))
    elif section.kind == "map":
        config.mappings[name] = clashes.add_mapping(
            Mapping(section, name, settings.pop("export", name), **settings))


def parse_sections(text: str, path: Path) -> Config:
    """Parse the file, collecting errors by section. Raise only if the whole file is unusable."""
    config, clashes = Config(), _Clashes()
    sections = ini.sections(text, path)
    _check_version(sections, path)
    for section in sections:
        try:
            _add(config, section, clashes)
        except Error as error:
            config.wrong.append((section, error))
    return config


def parse(text: str, path: Path) -> Config:
    config = parse_sections(text, path)
    if config.wrong:
        raise config.wrong[0][1]
    return config


def read_text(path: Path) -> str:
    advice = {errno.ENOENT: ("there is no such file", "rnbdctl export and rnbdctl map create it")}
    with explained(f"cannot read {path}", advice):
        return path.read_text(encoding="utf-8-sig", errors="surrogateescape")


def load(path: Path) -> Config:
    return parse(read_text(path), path)
