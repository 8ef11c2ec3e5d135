# SPDX-License-Identifier: GPL-2.0-only
"""The guests that a series of tests shares."""
import socket
from typing import Callable, Optional

from .guest import Guest
from .host import Kernel
from .qemu import Hardware
from .registry import Needs

CABLES = 2
# Hardening and accounting that slow an emulator down. Zeroed memory would hide faults, too.
LEAN = "norandmaps init_on_alloc=0 randomize_kstack_offset=off audit=0 lsm=capability psi=0"


class Rig:
    def __init__(self, needs: Needs, peer_kernel: str) -> None:
        self.needs = needs
        self.guests: list[Guest] = []
        self.log: Callable[[str], None] = lambda text: None
        self.tests: list[str] = []
        self._peer_kernel = peer_kernel

    def _add(self, kernel: str, origin: str, label: str, cables: list[socket.socket]) -> None:
        hardware = Hardware(Kernel.named(kernel), self.needs.memory, self.needs.cpus,
                            f"{LEAN} {self.needs.cmdline}", self.needs.count_instructions,
                            parallel=self.needs.parallel)
        self.guests.append(Guest(hardware, lambda text: self.log(label + text), origin, cables,
                                 side=len(self.guests) + 1))

    def boot(self) -> None:
        kernel, peer = self.needs.kernel, self.needs.peer
        if self.guests or not kernel:
            return
        cables = [socket.socketpair(type=socket.SOCK_DGRAM) for _ in range(CABLES if peer else 0)]
        self._add(kernel, "ours", "", [cable[0] for cable in cables])
        if peer:
            self._add(self._peer_kernel if peer == "mainline" else kernel, peer, "peer: ",
                      [cable[1] for cable in cables])
        for cable in cables:
            cable[0].close()
            cable[1].close()
        for guest in self.guests:
            guest.wait_booted()

    def begin(self, provider: Optional[str], timeout: float, seed: int, soak: bool) -> None:
        self.boot()
        for guest in self.guests:
            guest.seed, guest.soak = seed, soak
            guest.begin(provider and (provider if guest.origin == "ours" else "mainline"), timeout)

    def finish(self) -> None:
        for guest in self.guests:
            guest.release()
        for guest in self.guests:
            guest.finish()

    def close(self) -> None:
        while self.guests:
            self.guests.pop().qemu.close()
