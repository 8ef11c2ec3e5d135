# SPDX-License-Identifier: GPL-2.0-only
"""The guests that a series of tests shares."""
import socket
from dataclasses import dataclass
from typing import Callable, Optional

from .guest import MAX_GIDS, Guest
from .host import Kernel
from .qemu import Hardware
from .topology import GIDS

# The number of links between a guest and its peer.
CABLES = 2
# These turn off hardening and accounting that slow an emulator down. Zeroing new memory would
# also hide the use of uninitialised data.
LEAN = "norandmaps init_on_alloc=0 randomize_kstack_offset=off audit=0 lsm=capability psi=0"


@dataclass(frozen=True)
class Needs:
    """The guests that a test asks for. Tests with equal needs can share guests."""
    kernel: str
    # Whose modules a second guest runs, or None for no second guest.
    peer: Optional[str] = None
    memory: int = 1536
    cpus: int = 2
    cmdline: str = ""
    parallel: bool = False
    count_instructions: bool = False
    cards: Optional[str] = None


class Rig:
    def __init__(self, needs: Needs, peer_kernel: str) -> None:
        self.needs = needs
        self.guests: list[Guest] = []
        self.log: Callable[[str], None] = lambda text: None
        self._peer_kernel = peer_kernel

    def _add(self, kernel: str, origin: str, label: str, cables: list[socket.socket]) -> None:
        hardware = Hardware(Kernel.named(kernel), self.needs.memory, self.needs.cpus,
                            f"{LEAN} {self.needs.cmdline}", self.needs.count_instructions,
                            parallel=self.needs.parallel, cards=self.needs.cards)
        self.guests.append(Guest(hardware, lambda text: self.log(label + text), origin, cables,
                                 side=len(self.guests) + 1))

    def boot(self) -> None:
        kernel, peer = self.needs.kernel, self.needs.peer
        cables = [socket.socketpair(type=socket.SOCK_DGRAM) for _ in range(CABLES if peer else 0)]
        self._add(kernel, "ours", "", [cable[0] for cable in cables])
        if peer:
            kernels = {"ours": kernel, "mainline": self._peer_kernel, "release": "stock"}
            self._add(kernels[peer], peer, "peer: ", [cable[1] for cable in cables])
        for cable in cables:
            cable[0].close()
            cable[1].close()
        for guest in self.guests:
            guest.wait_booted()

    def begin(self, provider: Optional[str], timeout: float, seed: int, soak: float) -> None:
        for guest in self.guests:
            guest.seed, guest.soak = seed, soak
            guest.switch_checks_icrc = True
            guest.begin(provider if guest.origin == "ours" else provider and guest.origin, timeout)
            if guest.provider in ("ours", "release"):
                # Adding and removing the full table's sysfs files takes longer than most tests.
                guest.write(MAX_GIDS, GIDS)

    def finish(self) -> None:
        for guest in self.guests:
            guest.release()
        for guest in self.guests:
            guest.finish()

    def close(self) -> None:
        while self.guests:
            self.guests.pop().qemu.close()
