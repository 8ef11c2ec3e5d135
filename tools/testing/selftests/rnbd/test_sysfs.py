# SPDX-License-Identifier: GPL-2.0-only
"""The text of every sysfs file, and what writing to it does."""
import errno
import random
import re

import pytest

from harness import TOP, wait_until
from harness.host import suite_version

from .util import CLIENT_DEVICES, MAP_DEVICE, SERVER_DEVICES, Rig, fails_with

MAP_USAGE = (
    'Usage: echo "[dest_port=server port number] sessname=<name of the rtrs session> '
    "path=<[srcaddr@]dstaddr> [path=<[srcaddr@]dstaddr>] device_path=<full path on remote side> "
    '[access_mode=<ro|rw|migration>] [nr_poll_queues=<number of queues>]" > map_device\n\n'
    "addr ::= [ ip:<ipv4> | ip:<ipv6> | gid:<gid> ]\n")
# A text of None is checked in test_monitoring.py or test_reservations.py.
CLIENT_FILES = {
    "state": ("444", "open"), "session": ("444", "s"), "mapping_path": ("444", "/dev/ram0"),
    "access_mode": ("444", "rw"), "nr_poll_queues": ("444", "0"), "hold_time": ("644", "0"),
    "closed_reason": ("444", "none"), "held_reason": ("444", "none"),
    "stale_requests": ("444", "0"), "held_requests": ("444", "0"), "io_errors": ("444", "0"),
    "reopen_error": ("444", "0"), "dest_port": ("444", "1234"), "key": ("644", ""),
    "unflushed_writes": ("444", "0"), "write_through": ("644", "0"), "stats": ("444", None),
    "recent_latency": ("444", None), "server_version": ("444", suite_version()),
    "reservation": ("400", None),
    "unmap_device": ("644", "Usage: echo <normal|force> > unmap_device"),
    "remap_device": ("644", "Usage: echo <1> > remap_device"),
    "resize": ("644", "Usage: echo <new size in sectors> > resize"),
}
SERVER_FILES = {
    "read_only": ("444", "0"), "access_mode": ("444", "rw"), "mapping_path": ("444", "/dev/ram0"),
    "force_close": ("644", "Usage: echo 1 > force_close"), "state": ("444", "open"),
    "export": ("444", ""), "stats": ("444", None), "recent_latency": ("444", None),
    "client_version": ("444", suite_version()),
}
EXPORT = f"{SERVER_DEVICES}/ram0/sessions/s"


def test_texts(guest):
    """Each file has its mode and text, and an entry in Documentation/ABI."""
    rig = Rig(guest)
    disk = rig.map()
    assert guest.read(MAP_DEVICE) == MAP_USAGE
    for directory, files, page in ((f"{disk.dir}/rnbd", CLIENT_FILES, "sysfs-block-rnbd"),
                                   (EXPORT, SERVER_FILES, "sysfs-class-rnbd-server")):
        listing = guest.run(f"cd {directory}; stat -c '%n %a' *").out
        modes = dict(line.split() for line in listing.splitlines())
        assert modes == {name: mode for name, (mode, _) in files.items()}
        described = (TOP / "Documentation/ABI/testing" / page).read_text()
        for name, (_, text) in files.items():
            assert text is None or guest.read(f"{directory}/{name}") == f"{text}\n"
            assert re.search(rf"^What:.*/{name}$", described, re.M), name

    assert guest.listdir(CLIENT_DEVICES) == ["!dev!ram0@s"]
    assert sorted(guest.listdir(f"{SERVER_DEVICES}/ram0")) == ["block_dev", "sessions"]
    links = guest.run(["realpath", f"{CLIENT_DEVICES}/!dev!ram0@s",
                       f"{SERVER_DEVICES}/ram0/block_dev"]).out.split()
    assert links == ["/sys/devices/virtual/block/rnbd0", "/sys/devices/virtual/block/ram0"]
    disk.unmap()
    assert not guest.listdir(CLIENT_DEVICES)
    wait_until(lambda: not rig.exports(), "the export to close")


def test_options(guest):
    """Any order and spacing works; anything else is refused with the option's name."""
    rig = Rig(guest, "port_nr=4000")
    path6 = f"ip:{rig.net.a.ip6},ip:{rig.net.b.ip6}"
    guest.write(MAP_DEVICE, f"  device_path=/dev/ram0\t\tpath={rig.path} path={path6} hold_time=9 "
                            "access_mode=ro  sessname=s dest_port=4000 \r\n")
    disk = rig.find("/dev/ram0")
    assert (disk.get("access_mode"), disk.get("hold_time")) == ("ro", "9")
    assert len(guest.listdir("/sys/class/rtrs-client/s/paths")) == 2
    guest.write(MAP_DEVICE, "sessname=s device_path=/dev/ram1")
    assert rig.find("/dev/ram1").name == "rnbd1"

    good = "sessname=t device_path=d"
    for text, code, named in (
            ("device_path=d", errno.EINVAL, "sessname"),
            ("sessname=t", errno.EINVAL, "device_path"),
            ("sessname=a.b device_path=d", errno.EINVAL, "sessname"),
            (f"sessname=t device_path={'d' * 255}", errno.EINVAL, "device_path"),
            (f"{good} path=192.0.2.2", errno.EINVAL, "path"),
            (good + " path=ip:192.0.2.2" * 7, errno.EINVAL, "path"),
            (f"{good} dest_port=65536", errno.EINVAL, "dest_port"),
            (f"{good} access_mode=wo", errno.EINVAL, "access_mode"),
            (f"{good} access_mode=ro access_mode=rw", errno.EINVAL, "access_mode"),
            (f"{good} nr_poll_queues=9999", errno.EINVAL, "nr_poll_queues"),
            (f"{good} hold_time=1s", errno.EINVAL, "hold_time"),
            (f"{good} colour=%n", errno.EINVAL, '"colour"'),
            (good, errno.ENXIO, "path"),
            ("sessname=s device_path=/dev/ram0", errno.EEXIST, "-EEXIST"),
            ("sessname=s device_path=!dev!ram0", errno.EEXIST, "-EEXIST"),
            ("sessname=s device_path=/dev/none", errno.ENOENT, "-ENOENT"),
            ("sessname=s device_path=/dev/null", errno.ENOTBLK, "-ENOTBLK"),
            (f"{good} path={rig.path}", errno.ECONNRESET, "-ECONNRESET")):
        guest.clear_dmesg()
        with fails_with(code):
            guest.write(MAP_DEVICE, text)
        assert re.search(rf"rnbd_client: (.* )?{named}", guest.dmesg()), (text, guest.dmesg())
    assert len(guest.listdir(CLIENT_DEVICES)) == 2


def test_longest_names(guest):
    """A session name and a path of 254 bytes each are kept whole."""
    rig = Rig(guest)
    session, device = "s" * 254, "/dev/ram0".rjust(254, "/")
    guest.write(MAP_DEVICE, rig.options(device, session=session))
    assert guest.read("/sys/block/rnbd0/rnbd/session") == f"{session}\n"
    assert guest.read(f"{SERVER_DEVICES}/ram0/sessions/{session}/mapping_path") == f"{device}\n"


def test_resize(guest):
    """The capacity follows what is written, up to the server's real size."""
    rig = Rig(guest)
    backend = rig.loop(1 << 20)
    disk = rig.map(backend)
    with fails_with(errno.EINVAL):
        disk.set("resize", 4096)
    assert disk.number("size") == 2048

    guest.run(f"truncate -s 2M backing; losetup -c {backend}")
    disk.set("resize", "0x1000\r\n")
    assert disk.number("size") == 4096 and disk.do("write", (2 << 20) - 4096) == 0
    disk.set("resize", " 1024\n")
    assert disk.number("size") == 1024
    rig.disconnect()
    disk.wait_state("closed")
    with fails_with(errno.ENOENT):
        disk.set("resize", 8)


def test_force_close(guest):
    """The client learns of it from its next I/O, and remap_device mends it."""
    rig = Rig(guest)
    disk, neighbour = rig.map(), rig.map("/dev/ram1")
    with fails_with(errno.EALREADY):
        disk.set("remap_device", 1)
    guest.write(f"{EXPORT}/force_close", "1\r\n")
    assert rig.exports() == ["ram1"]
    assert disk.do("write") == errno.EIO
    disk.wait_state("closed")
    assert disk.do("read") == errno.EIO and neighbour.do("write") == 0

    other = rig.map(session="other")
    with fails_with(errno.EPERM):
        disk.set("remap_device", 1)
    other.unmap()
    wait_until(lambda: rig.exports() == ["ram1"], "the other session's export to close")
    disk.set("remap_device", "1\n")
    assert disk.get("state") == "open" and disk.do("write") == 0


@pytest.mark.soak
def test_generated_text(guest):
    """Damaged text is refused by every file, and changes nothing."""
    rig = Rig(guest)
    disk = rig.map()
    rng = random.Random(guest.seed)
    junk = [b"%n", b"%s", b"=", b"@", b",", b"\0x", b"\xff", b"\x1b", b"-", b"9" * 30, b"x" * 300,
            b"ip:", b"gid:", b"::", b"/", b"..", b" ", b"\n", b"path=", b"dest_port="]
    files = {f"{disk.dir}/rnbd/unmap_device": b"force", f"{disk.dir}/rnbd/remap_device": b"1",
             f"{disk.dir}/rnbd/resize": b"8", f"{disk.dir}/rnbd/hold_time": b"5",
             f"{EXPORT}/force_close": b"1",
             # No path is ever connected to: the session exists, and so does the mapping.
             MAP_DEVICE: b"path=ip:192.0.2.1@ip:192.0.2.2 access_mode=rw nr_poll_queues=0"}
    for _ in guest.rounds(300):
        path, text = rng.choice(list(files.items()))
        for _ in range(rng.randint(1, 4)):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice(junk) + text[at + rng.randint(0, 2):]
        if path == MAP_DEVICE:
            with fails_with(errno.EINVAL, errno.EEXIST):
                guest.write(path, b"sessname=s device_path=/dev/ram0 " + text)
        else:
            with fails_with(errno.EINVAL):
                guest.write(path, text + b"?")
    assert (disk.get("state"), disk.get("hold_time"), disk.number("size")) == ("open", "0", 65536)
    assert disk.do("write") == 0 and "\x1b" not in guest.dmesg()
