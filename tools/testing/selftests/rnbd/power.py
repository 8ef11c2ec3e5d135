# SPDX-License-Identifier: GPL-2.0-only
"""A server whose power can be cut, and a client guest that outlives it.

Each export is a device-mapper volume on a loop device on a virtio disk. The loop device
writes to the page cache, which makes it a disk with a volatile cache: a cut ends QEMU, and
only what was flushed is sure to be in the disk's image. /var/lib is a disk as well.
"""
import socket
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator

from harness import Failure, build, topology, wait_until
from harness.errors import Timeout
from harness.guest import MAX_GIDS, Guest
from harness.host import BUILD, Kernel, host_run
from harness.qemu import Hardware
from harness.rig import LEAN

from .table import EXPORTS, RNBDCTL, ROOT
from .util import MAP_DEVICE, SMALL_SESSIONS, Disk, find_disk

SERVER = "192.0.2.2"
EVERYBODY = "192.0.2.0/24 rw"


def boot(cable: socket.socket, side: int, log, origin: str) -> Guest:
    """Storage is under test, so the provider is always ours."""
    guest = Guest(Hardware(Kernel.named("stock"), cmdline=f"{LEAN} ", parallel=False), log, origin,
                  [cable], side)
    try:
        guest.wait_booted()
        guest.begin("ours", float("inf"))
        guest.write(MAX_GIDS, topology.GIDS)
        end = topology.make_end(guest, 0, side, "eth0")
        end.ip6 = None
        topology.ip_batch(guest, topology.address_commands(end, 1500))
        end.add_link()
    except BaseException:
        guest.qemu.close()
        raise
    return guest


class Machine:
    """A guest that is off at first, and whose disks are images in a directory of the host."""

    def __init__(self, directory: Path, cable: socket.socket, log, origin: str) -> None:
        self._directory, self._cable, self._log, self.origin = directory, cable, log, origin
        self.guest = None

    def image(self, name: str) -> Path:
        return self._directory / f"{name}.img"

    def _plug(self, name: str) -> str:
        self.guest.qemu.command("blockdev-add", {"driver": "raw", "node-name": name, "file": {
            "driver": "file", "filename": str(self.image(name)), "locking": "off"}})
        self.guest.qemu.command("device_add", {"driver": "virtio-blk-pci", "drive": name,
                                               "serial": name})

        def find():
            with suppress(OSError):
                return next((f"/dev/{disk}" for disk in self.guest.listdir("/sys/block")
                             if disk.startswith("vd") and self.guest.exists(f"/dev/{disk}") and
                             self.guest.read(f"/sys/block/{disk}/serial") == name), None)
        return wait_until(find, f"disk {name}")

    def cut(self) -> None:
        self.guest.check_kernel_log()
        self.close()

    def close(self) -> None:
        if self.guest:
            self.guest.qemu.close()
            self.guest = None


class FileServer(Machine):
    """It is run with rnbdctl. /srv, /etc/rnbd and /var/lib are on its disk."""

    def __init__(self, directory: Path, cable: socket.socket, log, origin: str = "ours",
                 side: int = 2) -> None:
        super().__init__(directory, cable, log, origin)
        self._side, self._disk = side, f"root{side}"
        host_run("mkfs.ext4", "-qF", self.image(self._disk), "256M")

    def power_on(self) -> None:
        self.guest = boot(self._cable, self._side, self._log, self.origin)
        self.guest.run(["modprobe", "-a", "virtio_blk", "ext4", "loop"])
        self.guest.load("rtrs_server", *SMALL_SESSIONS)
        self.guest.load("rnbd_server", "exports_only=Y")
        self.guest.run(f"""mount -t ext4 {self._plug(self._disk)} /mnt
                           for directory in /srv /etc/rnbd /var/lib; do
                               mkdir -p $directory /mnt$directory
                               mount --bind /mnt$directory $directory
                           done
                           ln -s {RNBDCTL} /usr/sbin
                           [ ! -e /etc/rnbd/rnbd.conf ] || rnbdctl apply""")


class Server(Machine):
    def __init__(self, directory: Path, cable: socket.socket, log, origin: str) -> None:
        super().__init__(directory, cable, log, origin)
        # By export. As in a configuration file, these outlast the server.
        self.clients: dict[str, str] = {}
        host_run("mkfs.ext4", "-qF", self.image("state"), "4M")

    def table(self, name: str) -> str:
        sectors = self.image(name).stat().st_size // 512
        return f"0 {sectors} linear /dev/loop{list(self.clients).index(name)} 0"

    def power_on(self) -> None:
        self.guest = boot(self._cable, 2, self._log, self.origin)
        self.guest.run(["modprobe", "-a", "virtio_blk", "ext4", "loop", "dm_mod"])
        script = [f"mount -t ext4 {self._plug('state')} /var/lib"]
        script += [f"losetup /dev/loop{index} {self._plug(name)}"
                   for index, name in enumerate(self.clients)]
        volumes = ";".join(f"{name},{name}-uuid,,rw,{self.table(name)}" for name in self.clients)
        self.guest.run("\n".join([*script, f"dmsetup create --noudevsync --concise '{volumes}'",
                                  "dmsetup mknodes"]))
        self.serve()

    def serve(self) -> None:
        self.guest.load("rtrs_server", *SMALL_SESSIONS)
        self.guest.load("rnbd_server", "exports_only=Y")
        self.guest.run(["mkdir", *(f"{EXPORTS}/{name}" for name in self.clients)])
        for index, (name, clients) in enumerate(self.clients.items(), 1):
            for attribute, value in {"device": f"/dev/mapper/{name}", "clients": clients,
                                     "uuid": f"{index:08}-0000-4000-8000-{0:012}",
                                     "enable": 1}.items():
                self.guest.write(f"{EXPORTS}/{name}/{attribute}", value)

    def allow(self, name: str, clients: str) -> None:
        self.clients[name] = clients
        self.guest.write(f"{EXPORTS}/{name}/clients", clients)

    def stop_serving(self) -> None:
        """As the server's unit does. A disk that is slow under the host's load counts as stuck."""
        def stopped() -> bool:
            with suppress(OSError):
                self.guest.write(f"{ROOT}/listen", 0)
            return self.guest.read(f"{ROOT}/listen") == "0\n"

        wait_until(stopped, "the server to stop listening")
        self.guest.run(["rmdir", *(f"{EXPORTS}/{name}" for name in self.clients)])


class Session:
    """A client with an address of its own, and one mapping."""

    def __init__(self, guest: Guest, name: str, export: str, number: int) -> None:
        self.guest, self.name, self.export, self.ip = guest, name, export, f"192.0.2.{number}"
        self.route = f"ip:{self.ip}@ip:{SERVER}"
        self.disk: Disk = None
        guest.run(["ip", "address", "add", f"{self.ip}/24", "dev", "eth0"])

    def map(self) -> None:
        self.guest.write(MAP_DEVICE, f"sessname={self.name} path={self.route} "
                                     f"device_path={self.export} hold_time=3600")
        self.disk = find_disk(self.guest, self.export, self.name)

    def unmap(self) -> None:
        self.disk.unmap()
        self.disk = None

    def _pull(self, trigger: str) -> bool:
        try:
            self.guest.write(f"/sys/class/rtrs-client/{self.name}/paths/{self.route}/{trigger}", 1)
        except OSError:
            return False
        return True

    def leave(self) -> None:
        """At once: RTRS would take half a minute to give a silent path up."""
        assert self._pull("disconnect")
        self.disk.wait_state("closed")

    def come_back(self) -> str:
        """Returns the disk's closed_reason once the server has answered."""
        wait_until(lambda: self._pull("reconnect"), f"session {self.name} to connect", 300)
        wait_until(lambda: self.disk.get("closed_reason") != "outage", "the server's answer", 300)
        return self.disk.get("closed_reason")


@contextmanager
def hosts(log, origin: str, kind: type = Server) -> Iterator[tuple[Guest, Machine]]:
    """The client's guest, and a server that is off. origin is whose RTRS and RNBD they run."""
    build.programs()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD)))
        cables = [stack.enter_context(end) for end in socket.socketpair(type=socket.SOCK_DGRAM)]
        client = boot(cables[0], 1, log, origin)
        stack.callback(client.qemu.close)
        server = kind(directory, cables[1], lambda text: log(f"server: {text}"), origin)
        stack.callback(server.close)
        # A task waits for its disk for as long as the server is away.
        client.write("/proc/sys/kernel/hung_task_timeout_secs", 1200)
        client.load("rnbd_client")
        try:
            yield client, server
        except (Failure, AssertionError, OSError) as error:
            for guest in filter(None, (client, server.guest)):
                log(guest.post_mortem(isinstance(error, Timeout)))
            raise
        for guest in filter(None, (client, server.guest)):
            guest.check_kernel_log()
