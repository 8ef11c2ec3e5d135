# SPDX-License-Identifier: GPL-2.0-only
"""The guests that a series of tests shares."""
import socket
from typing import Callable, Optional

from .guest import MAX_GIDS, Guest
from .host import Kernel
from .outcome import Result
from .qemu import Hardware
from .registry import Needs
from .topology import GIDS

CABLES = 2
# Hardening and accounting that slow an emulator down. Zeroed memory would hide faults, too.
LEAN = "norandmaps init_on_alloc=0 randomize_kstack_offset=off audit=0 lsm=capability psi=0"


class Rig:
    def __init__(self, needs: Needs, peer_kernel: str) -> None:
        self.needs = needs
        self.guests: list[Guest] = []
        self.log: Callable[[str], None] = lambda text: None
        self.results: list[Result] = []
        self._peer_kernel = peer_kernel

    def _add(self, kernel: str, origin: str, label: str, cables: list[socket.socket]) -> None:
        hardware = Hardware(Kernel.named(kernel), self.needs.memory, self.needs.cpus,
                            f"{LEAN} {self.needs.cmdline}", self.needs.count_instructions,
                            parallel=self.needs.parallel, cards=self.needs.cards)
        self.guests.append(Guest(hardware, lambda text: self.log(label + text), origin, cables,
                                 side=len(self.guests) + 1))

    def boot(self) -> None:
        kernel, peer = self.needs.kernel, self.needs.peer
        if self.guests or not kernel:
            return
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
