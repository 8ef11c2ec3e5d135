# SPDX-License-Identifier: GPL-2.0-only
"""The server's exports, through configfs and through rnbdctl."""
import json

from harness import TOP

ROOT = "/sys/kernel/config/rnbd-server"
EXPORTS = f"{ROOT}/exports"
RNBDCTL = TOP / "scripts/rnbdctl"
CONFIG = "/run/work/rnbd.conf"


def remove_all(guest) -> None:
    """Each export holds the module."""
    if guest.exists(EXPORTS) and (names := guest.listdir(EXPORTS)):
        guest.run(["rmdir", *(f"{EXPORTS}/{name}" for name in names)])


class Export:
    def __init__(self, guest, name: str, device=None, clients: str = "", **settings) -> None:
        self.guest, self.name, self.dir = guest, name, f"{EXPORTS}/{name}"
        guest.run(["mkdir", self.dir])
        guest.defer(lambda: remove_all(guest))
        if device:
            for attribute, value in {"device": device, "clients": clients, **settings,
                                     "enable": 1}.items():
                self.set(attribute, value)

    def get(self, attribute: str) -> str:
        return self.guest.read(f"{self.dir}/{attribute}").strip()

    def set(self, attribute: str, value: object) -> None:
        self.guest.write(f"{self.dir}/{attribute}", f"{value}\n")

    def remove(self) -> None:
        self.guest.run(["rmdir", self.dir])


class Tool:
    """rnbdctl, with a file of the test's own."""

    def __init__(self, guest) -> None:
        self.guest = guest
        guest.defer(lambda: remove_all(guest))

    def argv(self, *words: object) -> list:
        return [RNBDCTL, "--config", CONFIG, *words]

    def text(self, *words: object) -> str:
        return self.guest.run(self.argv(*words)).out

    def __call__(self, *words: object) -> dict:
        return json.loads(self.text(*words, "--json"))

    def changes(self, *words: object) -> list[str]:
        return [" ".join((change["action"], change["kind"], change["name"])).strip()
                for change in self(*words)["changes"]]

    def fails(self, *words: object, saying: str, hint: str = "") -> None:
        result = self.guest.run(self.argv(*words, "--json"), check=False)
        error = json.loads(result.out)["errors"][0]
        assert result.status == 1 and not result.err, result
        assert saying in error["message"] and error["hint"] and hint in error["hint"], error

    def write(self, text: str) -> None:
        self.guest.write(CONFIG, f"[rnbd]\nversion = 1\n{text}")
