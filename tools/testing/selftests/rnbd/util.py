# SPDX-License-Identifier: GPL-2.0-only
"""An RNBD client and server in one guest, at the two ends of a network."""
import errno
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Iterator, Optional

from harness import wait_until
from harness.guest import Guest
from harness.process import Process
from harness.topology import Net

MAP_DEVICE = "/sys/class/rnbd-client/ctl/map_device"
CLIENT_DEVICES = "/sys/class/rnbd-client/ctl/devices"
SERVER_DEVICES = "/sys/class/rnbd-server/ctl/devices"
SPY = "/sys/module/spy_disk/parameters"
# Sessions of the default size take seconds to set up under the sanitizers.
SMALL_SESSIONS = ("sess_queue_depth=16",)


@contextmanager
def fails_with(*codes: int) -> Iterator[None]:
    wanted = " or ".join(errno.errorcode[code] for code in codes)
    try:
        yield
    except OSError as error:
        assert error.errno in codes, f"expected {wanted}, got {error!r}"
    else:
        raise AssertionError(f"expected {wanted}, but it succeeded")


def fio_command(device: str, *options: str) -> list[str]:
    """Random writes, each read back and compared."""
    return ["fio", "--name=verify", f"--filename={device}", "--direct=1", "--ioengine=libaio",
            "--iodepth=16", "--rw=randwrite", "--verify=crc32c", "--verify_fatal=1",
            "--verify_state_save=0", "--thread", *options]


@dataclass
class Disk:
    guest: Guest
    name: str

    @property
    def node(self) -> str:
        return f"/dev/{self.name}"

    @property
    def dir(self) -> str:
        return f"/sys/block/{self.name}"

    def get(self, attribute: str) -> str:
        return self.guest.read(f"{self.dir}/rnbd/{attribute}").strip()

    def set(self, attribute: str, value: object) -> None:
        self.guest.write(f"{self.dir}/rnbd/{attribute}", str(value))

    def number(self, path: str) -> int:
        return int(self.guest.read(f"{self.dir}/{path}"))

    def wait_state(self, state: str) -> None:
        self.wait("state", state)

    def start(self, op: str, offset: int = 0, length: int = 4096) -> Process:
        """The process's status is the operation's errno."""
        return self.guest.start(["block_op", op, self.node, str(offset), str(length)])

    def do(self, op: str, offset: int = 0, length: int = 4096) -> int:
        return self.start(op, offset, length).wait(check=False).status

    def start_held(self, op: str, offset: int = 0) -> Process:
        """Returns when the process sleeps on its request."""
        process = self.start(op, offset)
        wait_until(lambda: "blkdev_direct_IO" in self.guest.read(f"/proc/{process.pid}/stack") and
                   ") D " in self.guest.read(f"/proc/{process.pid}/stat"), "the I/O to be held")
        return process

    def wait(self, attribute: str, value: object) -> None:
        wait_until(lambda: self.get(attribute) == str(value),
                   f"{self.name}'s {attribute} to be {value}")

    def hold_open(self) -> Process:
        holder = self.guest.start(f"exec 3<{self.node}; echo opened; exec sleep infinity")
        holder.wait_for("opened")
        return holder

    def unmap(self, how: str = "normal") -> None:
        self.set("unmap_device", how)
        assert not self.guest.exists(self.dir)


def find_disk(guest: Guest, device: str, session: str) -> Disk:
    link = f"{CLIENT_DEVICES}/{device.replace('/', '!')}@{session}"
    uevent = dict(line.split("=") for line in guest.read(f"{link}/uevent").split())
    return Disk(guest, uevent["DEVNAME"])


class Rig:
    """Exports /dev/ram0 to /dev/ram3, of 32 MiB each."""

    def __init__(self, guest: Guest, *server: str, rtrs: tuple[str, ...] = SMALL_SESSIONS,
                 net: Optional[Net] = None) -> None:
        self.guest = guest
        self.net = net or guest.wire()
        self.path = f"ip:{self.net.a.ip}@ip:{self.net.b.ip}"
        guest.load("brd", "rd_nr=4", "rd_size=32768")
        guest.load("rtrs_server", *rtrs)
        guest.load("rnbd_server", *server)
        guest.load("rnbd_client")

    def options(self, device: str, *extra: str, session: str = "s") -> str:
        return " ".join([f"sessname={session} path={self.path} device_path={device}", *extra])

    def find(self, device: str, session: str = "s") -> Disk:
        return find_disk(self.guest, device, session)

    def map(self, device: str = "/dev/ram0", *extra: str, session: str = "s") -> Disk:
        self.guest.write(MAP_DEVICE, self.options(device, *extra, session=session))
        return self.find(device, session)

    def start_map(self, device: str, *extra: str, session: str = "s") -> Process:
        return start_write(self.guest, MAP_DEVICE, self.options(device, *extra, session=session))

    def exports(self) -> list[str]:
        return sorted(self.guest.listdir(SERVER_DEVICES))

    def client_path(self, session: str = "s") -> str:
        return f"/sys/class/rtrs-client/{session}/paths/{self.path}"

    def disconnect(self, session: str = "s") -> None:
        self.guest.write(f"{self.client_path(session)}/disconnect", "1")

    def reconnect(self, session: str = "s") -> None:
        self.guest.write(f"{self.client_path(session)}/reconnect", "1")

    def add_path(self) -> Net:
        """A second one, on a wire of its own."""
        net = self.guest.wire(index=1)
        self.guest.write("/sys/class/rtrs-client/s/add_path", f"ip:{net.a.ip}@ip:{net.b.ip}")
        self.guest.write("/sys/class/rtrs-client/s/mpath_policy", "round-robin")
        return net

    def drop_session(self) -> None:
        self.disconnect()
        wait_until(lambda: not self.exports(), "the server to drop the session")

    def loop(self, size: int, *options: str, file: str = "backing") -> str:
        self.guest.load("loop")
        node = self.guest.run(f"truncate -s {size} {file}; "
                              f"losetup -f --show {' '.join(options)} {file}").out.strip()
        self.guest.defer(["losetup", "-d", node])
        return node

    def spy(self) -> str:
        self.guest.load_test_module("rnbd/spy_disk")
        self.guest.defer(lambda: self.guest.write(f"{SPY}/stall", "0"))
        return "/dev/spy"

    def stall_spy(self, disk: Disk, op: str = "write") -> Process:
        """Start an operation that stays in the server's disk."""
        self.guest.write(f"{SPY}/stall", "1")
        process = disk.start(op)
        wait_until(lambda: int(self.guest.read(f"{SPY}/stalled")), "the I/O to reach the server")
        return process


def remove_volume(guest: Guest, name: str) -> None:
    """It goes once the server has closed it."""
    guest.run(["dmsetup", "remove", "--noudevsync", "--deferred", name])


def volume(guest: Guest, name: str, device: str, uuid: str = "") -> str:
    """A device-mapper volume of 4 MiB."""
    guest.load("dm_mod")
    guest.run(f"dmsetup create --noudevsync --concise '{name},{uuid},,rw,0 8192 linear {device} 0'"
              "; dmsetup mknodes")
    guest.defer(lambda: remove_volume(guest, name))
    return f"/dev/mapper/{name}"


def start_write(guest: Guest, path: str, text: str) -> Process:
    return guest.start(["sh", "-c", 'printf %s "$1" >"$2"', "sh", text, path])


def first_bytes(guest: Guest, node: str, length: int) -> bytes:
    guest.run(["dd", f"if={node}", "of=first_bytes", "iflag=direct", f"bs={length}", "count=1"])
    return guest.read_bytes("/run/work/first_bytes")
