# SPDX-License-Identifier: GPL-2.0-only
"""What SCSI's persistent reservations do, written independently of the driver."""
import errno

CONFLICT, INVALID = 0x18, -errno.EINVAL
NAMES = ["none"] + [f"{access}{who}" for who in ("", "-reg-only", "-all-regs")
                    for access in ("write-exclusive", "exclusive-access")]
ALL_REGS = (5, 6)


class Model:
    def __init__(self) -> None:
        # By client, in the order in which they have registered.
        self.keys: dict[str, int] = {}
        self.type, self.holder, self.generation = 0, None, 0

    def holds(self, client: str) -> bool:
        return bool(self.type) and (client in self.keys if self.type in ALL_REGS else
                                    client == self.holder)

    def allows(self, client: str, operation: str) -> bool:
        if not self.type or (operation == "read" and self.type % 2):
            return True
        return self.holds(client) if self.type <= 2 else client in self.keys

    def _remove(self, clients) -> None:
        self.keys = {client: key for client, key in self.keys.items() if client not in clients}
        if not any(map(self.holds, self.keys)):
            self.type = 0

    def _preempt(self, client: str, kind: int, victim: int) -> int:
        victims = {name for name, key in self.keys.items() if victim in (key, 0)}
        if victim == self.holder_key() and self.type:
            self.type, self.holder = kind, client
            victims.discard(client)
        elif not victim:
            return INVALID
        elif not victims:
            return CONFLICT
        self._remove(victims)
        return 0

    def run(self, client: str, action: str, kind: int, key: int, other: int) -> int:
        registers = action in ("register", "replace")
        if not registers and action != "clear" and not 1 <= kind <= 6:
            return INVALID
        if action != "replace" and key != self.keys.get(client, 0 if registers else None):
            return CONFLICT
        if action == "reserve":
            if not self.type:
                self.type, self.holder = kind, client
            return 0 if self.holds(client) and self.type == kind else CONFLICT
        if action == "release":
            if self.holds(client):
                if self.type != kind:
                    return INVALID
                self.type = 0
            return 0
        if registers and other:
            self.keys[client] = other
        elif registers or action == "clear":
            self._remove([client] if registers else list(self.keys))
        elif status := self._preempt(client, kind, other):
            return status
        self.generation += 1
        return 0

    def holder_key(self) -> int:
        return self.keys[self.holder] if self.type and self.type not in ALL_REGS else 0

    def __str__(self) -> str:
        return (f"generation {self.generation}\ntype {NAMES[self.type]}\n"
                f"holder {self.holder_key():#x}\nkeys" +
                "".join(f" {key:#x}" for key in self.keys.values()))
