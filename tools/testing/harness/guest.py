# SPDX-License-Identifier: GPL-2.0-only
"""A guest as tests see it: loading modules, making networks, and cleaning up after a test."""
import collections
import itertools
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Callable, Iterator, Optional, Sequence, Union

from . import build, topology
from .errors import Failure, wait_until
from .host import TESTING, suite_version
from .process import Command
from .qemu import BOOT_TIMEOUT, Hardware, Qemu
from .shell import REPORT, Shell
from .topology import End, Net

TRACING = "/sys/kernel/tracing"
MAX_GIDS = "/sys/module/rdma_rxe/parameters/max_gids"
KMEMLEAK = "/sys/kernel/debug/kmemleak"
# kmemleak reports no object younger than this.
KMEMLEAK_MIN_AGE = 5
# crc32_pclmul must be loaded before mainline or a release allocates its crc32 transform.
BASE_MODULES = ("rdma_ucm", "veth", "virtio_net", "crc32_pclmul")


class Guest(Shell):
    def __init__(self, hardware: Hardware, log: Callable[[str], None], origin: str = "ours",
                 cables: Sequence[socket.socket] = (), side: int = 1,
                 terminal: bool = False) -> None:
        """Start QEMU; wait_booted() follows. origin is whose modules load() picks."""
        self.qemu = Qemu(hardware, cables, side, terminal)
        super().__init__(self.qemu.channel, log)
        self.kernel = hardware.kernel
        self.cards = hardware.cards
        self.share = self.qemu.share
        self.origin = origin
        self.provider: Optional[str] = None
        self.seed = 0
        self.soak = 0.0
        self.has_rules = False
        # Whether devices behind a switch check every ICRC, as they do between two hosts.
        self.switch_checks_icrc = False
        # The cases that the test has left out, with the reasons.
        self.skipped: dict[str, str] = {}
        # The kinds of network that the test has made.
        self.topologies: set[str] = set()
        self.fault_candidates: collections.Counter[str] = collections.Counter()
        self._origins: dict[str, str] = {}
        self._inserted: list[str] = []
        self._deferred: list[Union[Command, Callable[[], object]]] = []
        self._own_netdevs: list[str] = []

    def wait_booted(self) -> None:
        self.qemu.wait_booted()
        wanted = (*BASE_MODULES, *filter(None, [self.cards]))
        if modules := [name for name in wanted if build.is_module(self.kernel, name)]:
            self.run(["modprobe", "-a", *modules], timeout=BOOT_TIMEOUT)
        topology.reset_rules(self, first=True)
        self._own_netdevs = self.listdir("/sys/class/net")
        self.check_kernel_log()
        self.log("booted")

    def pause(self) -> None:
        self.qemu.command("stop")

    def resume(self) -> None:
        self.qemu.command("cont")

    def defer(self, action: Union[Command, Callable[[], object]]) -> None:
        self._deferred.append(action)

    def is_loaded(self, name: str) -> bool:
        return self.exists(f"/sys/module/{name}/initstate")

    def check_origin(self, name: str) -> None:
        """Fail unless the loaded module is the one that the test asked for.

        Mainline's modules have no version. The last release's may have the same version as
        ours, so they are recognised by their srcversion.
        """
        origin = self._origins.get(name, self.origin)
        if origin == "release":
            field = "srcversion"
            expected = build.module_info(build.module_path(self.kernel, name, origin), field)
        else:
            field, expected = "version", suite_version() if origin == "ours" else ""
        path = f"/sys/module/{name}/{field}"
        found = self.read(path).strip() if self.exists(path) else ""
        if found != expected:
            raise Failure(f"{name} should be {origin}, but its {field} is '{found}'")

    def insmod(self, path: Path, *parameters: str) -> None:
        for name in build.dependencies(path):
            self.load(name)
        self.run(["insmod", path, *parameters])
        self._inserted.append(build.module_name(path))

    def load(self, name: str, *parameters: str, origin: Optional[str] = None) -> None:
        name = build.module_name(name)
        if parameters and name not in (*build.SUITE, *self._inserted) and self.is_loaded(name):
            # An earlier test left it loaded, with default parameters.
            self.unload(name)
        if self.is_loaded(name):
            if parameters or origin not in (None, self._origins.get(name)):
                raise Failure(f"{name} is already loaded")
        elif name in build.SUITE and self.kernel.name == "built-in":
            self.check_origin(name)
        elif name in build.SUITE:
            origin = origin or (name == "rdma_rxe" and self.provider) or self.origin
            self._origins[name] = origin
            self.insmod(build.module_path(self.kernel, name, origin), *parameters)
            self.check_origin(name)
        elif name == "siw":
            self.insmod(build.module_path(self.kernel, name, "mainline"), *parameters)
        else:
            self.run(["modprobe", name, *parameters])
            if parameters:
                # It is unloaded afterwards, since the next test may need other parameters.
                self._inserted.append(name)

    def load_test_module(self, directory: str, *parameters: str) -> None:
        built = build.build_external(self.kernel, directory,
                                     {".": TESTING / "selftests" / directory})
        for module in build.built_modules(built).values():
            self.insmod(module, *parameters)

    def unload(self, *names: str) -> None:
        self.run(["rmmod", *names])

    def dynamic_debug(self, query: str) -> None:
        self.write("/proc/dynamic_debug/control", query)

    def trace(self, *events: str) -> None:
        """Enable whole systems, or single events as SYSTEM:EVENT."""
        self.defer(self._stop_tracing)
        for event in events:
            self.write(f"{TRACING}/events/{event.replace(':', '/')}/enable", 1)

    def _stop_tracing(self) -> None:
        self.write(f"{TRACING}/events/enable", 0)
        self.write(f"{TRACING}/trace", "")

    def read_trace(self) -> str:
        return self.read(f"{TRACING}/trace")

    def wire(self, mtu: int = 1500, index: int = 0, rdma: bool = True) -> Net:
        return topology.wire(self, mtu, index, rdma)

    def switch(self, mtu: int = 1500, index: int = 0, rdma: bool = True) -> Net:
        return topology.switch(self, mtu, index, rdma)

    def card(self, mtu: int = 1500, rdma: bool = True) -> Net:
        if not self.cards:
            raise Failure("the card topology needs a guest with cards")
        return topology.card(self, mtu, rdma)

    def host(self, mtu: int = 1500, index: int = 0, rdma: bool = True) -> Net:
        return topology.host(self, mtu, index, rdma)

    def connect(self, peer: "Guest", mtu: int = 1500, index: int = 0, rdma: bool = True) -> Net:
        return topology.connect(self, peer, mtu, index, rdma)

    def add_link(self, dev: str, netdev: str, ip: str, ip6: Optional[str] = None) -> End:
        end = End(self, dev, netdev, ip, ip6)
        end.add_link()
        return end

    def uptime(self) -> float:
        return float(self.read("/proc/uptime").split()[0])

    def rounds(self, quick: int) -> Iterator[int]:
        """Yield quick round numbers. In a soak, go on until its time is over."""
        end = time.monotonic() + self.soak
        return itertools.takewhile(lambda count: count < quick or time.monotonic() < end,
                                   itertools.count())

    def seconds_for(self, script: str) -> float:
        """Time a script by the guest's clock, which count_instructions frees from host load."""
        out = self.run(f"start=$EPOCHREALTIME\n{script}\necho $start $EPOCHREALTIME").out
        start, end = map(float, out.split()[-2:])
        self.log(f"took {end - start:.2f} s")
        return end - start

    def check_leaks(self) -> None:
        """Fail if kmemleak finds a leak. This does nothing on a kernel without kmemleak."""
        if not self.exists(KMEMLEAK):
            return
        old_enough = self.uptime() + KMEMLEAK_MIN_AGE
        # An object is reported once two scans have found it unchanged.
        self.write(KMEMLEAK, "scan")
        wait_until(lambda: self.uptime() > old_enough, "kmemleak's minimum age")
        self.write(KMEMLEAK, "scan")
        if self.read(KMEMLEAK):
            # A scan can miss a pointer that is being moved. A real leak survives another scan.
            self.write(KMEMLEAK, "scan")
        if report := self.read(KMEMLEAK):
            raise Failure(f"kmemleak reported:\n{report[:6000]}")

    def begin(self, provider: Optional[str], timeout: float) -> None:
        self._channel.deadline = time.monotonic() + timeout
        self.provider = provider
        if provider:
            self.load("rdma_rxe")
        self.skipped.clear()
        self.topologies.clear()
        self.clear_dmesg()

    def release(self) -> None:
        """End the test's processes and mappings, while its peer is still there to answer."""
        self._channel.deadline = time.monotonic() + 600
        self.kill_processes()
        while self._deferred:
            action = self._deferred.pop()
            if callable(action):
                action()
            else:
                self.run(action)
        if self.exists("/sys/block"):
            for disk in self.listdir("/sys/block"):
                if disk.startswith("rnbd"):
                    with suppress(FileNotFoundError):
                        self.write(f"/sys/block/{disk}/rnbd/unmap_device", "force")
        if self._origins.get("rnbd_client") == "mainline" and self.is_loaded("rnbd_client"):
            # Mainline closes sessions from a worker, and warns if it is unloaded meanwhile.
            wait_until(lambda: not self.listdir("/sys/class/rtrs-client"),
                       "mainline's sessions to close", 300)

    def _unload_inserted(self, keep: Sequence[str] = ()) -> None:
        names = dict.fromkeys([*reversed(self._inserted), *build.SUITE])
        loaded = [name for name in names if name not in keep and self.is_loaded(name)]
        # A server holds the block driver that it exports, whichever was loaded first.
        loaded.sort(key=lambda name: not name.startswith("rnbd"))
        if loaded:
            self.unload(*loaded)

    def _remove_devices(self) -> bool:
        """Return False to be called again: a device that loses its netdev removes itself."""
        devices = self.listdir("/sys/class/infiniband")
        if not devices:
            return True
        self.write("/run/batch", "".join(f"link del {name}\n" for name in devices))
        return not self.run(["rdma", "-b", "/run/batch"], check=False).status

    def _has_run(self, text: str) -> bool:
        """Processes are slow to start under emulation, so only what was used is cleaned up."""
        return any(text in command for command in self._commands)

    def _remove_networks(self) -> None:
        commands = []
        if self.exists("/run/netns"):
            commands += [f"netns del {name}" for name in self.listdir("/run/netns")]
        for netdev in self.listdir("/sys/class/net"):
            if netdev.startswith("eth") and netdev in self._own_netdevs:
                commands += [f"link set {netdev} down nomaster", f"address flush dev {netdev}"]
                if self._has_run("tc "):
                    self.run(["tc", "qdisc", "del", "dev", netdev, "root"], check=False)
            elif netdev not in self._own_netdevs and self.exists(f"/sys/class/net/{netdev}/type"):
                commands.append(f"link set {netdev} group 1")
        if commands:
            # Errors are ignored, because a deleted namespace removes its veth peers later.
            self.write("/run/batch", "\n".join(commands + ["link del group 1\n"]))
            self.run(["ip", "-force", "-batch", "/run/batch"], check=False)
        if self.has_rules or self._has_run("ip rule"):
            topology.reset_rules(self)

    def finish(self) -> None:
        """Return the guest to its state after boot, and check the kernel log."""
        self._unload_inserted(keep=("rdma_rxe", "siw"))
        if self.exists("/sys/class/infiniband"):
            wait_until(self._remove_devices, "the devices to go")
        self._remove_networks()
        if self._has_run("nft"):
            self.run(["nft", "flush", "ruleset"])
        if self.listdir("/run/work"):
            self.run(["find", "/run/work", "-mindepth", "1", "-delete"])
        # Devices in a deleted namespace hold the module until the kernel has cleaned up.
        wait_until(lambda: not self.is_loaded("rdma_rxe") or
                   self.read("/sys/module/rdma_rxe/refcnt") == "0\n", "rdma_rxe to be unused")
        self._unload_inserted()
        self._inserted.clear()
        self._commands.clear()
        self._origins.clear()
        for path in self.share.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self.check_kernel_log()
        self._channel.deadline = float("inf")

    def post_mortem(self, hung: bool) -> str:
        """After a failure, log the guest's state, and return any report from its kernel."""
        self._channel.deadline = time.monotonic() + 30
        self.log_started_output()
        try:
            self.check_kernel_log()
            if hung:
                self.write("/proc/sysrq-trigger", "w")
                self.write("/proc/sysrq-trigger", "l")
                self.dmesg()
        except (Failure, OSError) as error:
            if str(error).startswith("the kernel reported"):
                return str(error)
            console = self.qemu.console()
            self.log(console)
            lines = console.splitlines()
            first = next((index for index, line in enumerate(lines) if REPORT.search(line)),
                         len(lines) - 20)
            lines = lines[max(first - 5, 0):][:70]
            return "the console showed:\n" + "\n".join(lines)
        return ""
