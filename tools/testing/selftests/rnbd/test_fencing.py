# SPDX-License-Identifier: GPL-2.0-only
"""A writer that was replaced never writes again, whatever becomes of the server meanwhile."""
import errno
import struct

import pytest

from harness import wait_until

from . import state, wire
from .state import STATE
from .table import ROOT, Export, Tool
from .test_bad_client import RawClient
from .test_exports import serve_peer
from .util import MAP_DEVICE, SERVER_DEVICES, Rig, fails_with, find_disk, first_bytes
from .wire import READ, WRITE

HOLD = "hold_time=3600"
MIGRATION = "access_mode=migration"


def strand(rig, disk):
    """Returns its held write."""
    rig.drop_session()
    return disk.start_held("write")


def expect_fence(rig, disk, writer, node):
    rig.reconnect()
    assert writer.wait(check=False).status == errno.EIO
    assert disk.get("closed_reason") == "fenced"
    assert first_bytes(rig.guest, node, 4096) == bytes(4096)


def take_over(rig, device):
    """Its write leaves the data as it was, so that no sample can tell."""
    successor = rig.map(device, session="successor")
    assert successor.do("zero") == 0
    successor.unmap()


@pytest.mark.kernel("stock")
def test_file_export(guest):
    """Each apply attaches the file anew."""
    rig, tool = Rig(guest), Tool(guest)
    guest.load("loop")
    guest.run("truncate -s 1M image")
    tool.write("[export a]\ndevice = /run/work/image\nclients = 192.0.2.1=rw\n")
    tool("apply")
    disk = rig.map("a", HOLD)
    writer = strand(rig, disk)
    take_over(rig, "a")
    tool("stop")
    guest.unload("rnbd_server")
    guest.load("rnbd_server")
    tool("apply")
    expect_fence(rig, disk, writer, "/run/work/image")


@pytest.mark.parametrize("name", ["same_path", "other_path", "export"])
def test_across_reload(guest, name):
    """The successor may know the disk by another name."""
    rig = Rig(guest)
    disk = rig.map("/dev/ram0", HOLD)
    writer = strand(rig, disk)
    guest.unload("rnbd_server")
    guest.load("rnbd_server")
    guest.run("ln -s /dev/ram0 link")
    export = Export(guest, "a", "/dev/ram0", "192.0.2.1 rw") if name == "export" else None
    take_over(rig, {"same_path": "/dev/ram0", "other_path": "/run/work/link", "export": "a"}[name])
    if export:
        export.remove()
    guest.unload("rnbd_server")
    guest.load("rnbd_server")
    expect_fence(rig, disk, writer, "/dev/ram0")


@pytest.mark.parametrize("successor", ["stays", "leaves", "reload", "before_the_server_noticed"])
def test_two_writers(guest, successor):
    """Of two that were connected together, the one that goes on writing fences the other."""
    rig = Rig(guest, net=guest.switch())
    disk = rig.map("/dev/ram0", HOLD, MIGRATION)
    other = rig.map("/dev/ram0", HOLD, MIGRATION, session="other")
    if successor == "before_the_server_noticed":
        assert other.do("zero") == 0
    rig.disconnect()
    wait_until(lambda: not guest.exists(f"{SERVER_DEVICES}/ram0/sessions/s"), "the session to end")
    writer = disk.start_held("write")
    if successor != "before_the_server_noticed":
        assert other.do("zero") == 0
    if successor == "leaves":
        other.unmap()
    elif successor == "reload":
        guest.unload("rnbd_server")
        guest.load("rnbd_server")
    expect_fence(rig, disk, writer, "/dev/ram0")
    assert successor == "leaves" or other.do("write") == 0


def test_two_writers_unnoticed(guest):
    """The server may never have seen the first one go, and still have its handle."""
    rig = Rig(guest)
    client, resume = RawClient(rig), wire.resume(b"/dev/ram0", b"o" * 16)
    assert client.send(READ, resume.replace(b"RSUM", bytes(4)), 56) == 0
    other = rig.map("/dev/ram0", MIGRATION)
    assert client.send(READ, resume, 56) == 0
    device, = struct.unpack_from("<I", client.data(), 4)
    assert other.do("zero") == 0
    assert client.send(READ, resume, 56) == errno.EPERM
    assert client.send(WRITE, wire.io(device, wire.OP_WRITE), 512) == errno.ENOTCONN


def test_two_writers_resume(guest):
    """An outage fences neither if the other has not written since it was last heard from."""
    rig = Rig(guest)
    disk = rig.map("/dev/ram0", HOLD, MIGRATION)
    other = rig.map("/dev/ram0", HOLD, MIGRATION, session="other")
    assert other.do("write") == 0 and disk.do("read") == 0
    guest.unload("rnbd_server")
    guest.load("rnbd_server")
    assert other.do("read") == 0 and disk.do("write") == 0
    # Its OPEN is marked as a resume, although there has been no outage.
    other.set("resize", 65536)
    assert other.do("write") == 0


@pytest.mark.parametrize("how", ["narrowed", "while_stopped", "withdrawn"])
def test_right_given_back(guest, how):
    """The client was away, and never saw that it had lost the right."""
    rig = Rig(guest)
    export = Export(guest, "a", "/dev/ram0", "192.0.2.1 rw")
    disk = rig.map("a", HOLD)
    writer = strand(rig, disk)
    steps = {"narrowed": [("clients", "192.0.2.1 ro")], "withdrawn": [("enable", 0), ("enable", 1)],
             "while_stopped": [("enable", 0), ("clients", ""), ("enable", 1)]}[how]
    guest.write(f"{ROOT}/listen", int(how != "while_stopped"))
    for step in steps:
        export.set(*step)
    export.set("clients", "192.0.2.1 rw")
    guest.write(f"{ROOT}/listen", 1)
    expect_fence(rig, disk, writer, "/dev/ram0")
    disk.set("remap_device", 1)
    assert disk.do("write") == 0


@pytest.mark.parametrize("damage", [
    pytest.param("rm $1", id="missing"),
    pytest.param("truncate -s 511 $1", id="truncated"),
    pytest.param("printf x | dd of=$1 bs=1 seek=300 conv=notrunc", id="damaged"),
])
def test_bad_state(guest, damage):
    """A reader needs none."""
    rig = Rig(guest, "state_file=/run/work/state")
    disk, reader = rig.map("/dev/ram0", HOLD), rig.map("/dev/ram1", HOLD, "access_mode=ro")
    writer = strand(rig, disk)
    guest.unload("rnbd_server")
    guest.run(["sh", "-c", damage, "-", "state"])
    guest.load("rnbd_server", "state_file=/run/work/state")
    expect_fence(rig, disk, writer, "/dev/ram0")
    assert reader.do("read") == 0
    disk.set("remap_device", 1)
    assert disk.do("write") == 0


def test_state_cannot_be_written(guest):
    """No successor is admitted while the file still names the old writer."""
    guest.run("mkdir lib; mount -t tmpfs none lib")
    guest.defer("umount lib")
    rig = Rig(guest, "state_file=/run/work/lib/state")
    rig.map("/dev/ram0", HOLD)
    rig.drop_session()
    guest.unload("rnbd_server")
    guest.run("mount -o remount,ro lib")
    guest.load("rnbd_server", "state_file=/run/work/lib/state")
    with fails_with(errno.EIO):
        rig.map(session="successor")
    guest.wait_dmesg("cannot write /run/work/lib/state: -EROFS")

    # Without a file there is no such danger.
    for path in ("lib/other", "absent/state"):
        guest.unload("rnbd_server")
        guest.load("rnbd_server", f"state_file=/run/work/{path}")
        disk = rig.map(session="successor")
        assert disk.do("write") == 0
        disk.unmap()


def test_version_1(guest):
    """Every later release must read these records alike."""
    rig = Rig(guest, net=guest.switch())
    node = rig.loop(1 << 20).encode()
    clean, crashed, later = (letter * 16 for letter in (b"a", b"b", b"c"))
    guest.write(STATE, b"".join((
        state.claim(clean, node, 41, state.MARKS_RESUMES, b"/run/work/backing\n0\n"), bytes(512),
        state.claim(crashed, b"/dev/ram1", 41, state.MARKS_RESUMES | state.UNFLUSHED),
        state.claim(later, b"/dev/ram2", 41, state.MARKS_RESUMES, version=2))))
    client = RawClient(rig)
    for owner, path, verifier in ((clean, node, 41), (crashed, b"/dev/ram1", 42)):
        assert client.send(READ, wire.resume(path, later), 56) == errno.EPERM
        assert client.send(READ, wire.resume(path, owner), 56) == 0
        device, = struct.unpack_from("<I", client.data(), 4)
        assert client.send(READ, wire.with_number(wire.DESCRIBE, device), 64) == 0
        assert struct.unpack_from("<Q", client.data(), 48) == (verifier,)
        assert client.send(WRITE, wire.close(device)) == 0
    assert client.send(READ, wire.resume(b"/dev/ram2", later), 56) == errno.EPERM


def test_one_session_name(guest, peer):
    """Two hosts with one name get two sessions, and are told. Neither has the other's claim."""
    net = serve_peer(guest, peer)
    guest.load("rnbd_client")
    for name, node in (("a", "/dev/ram0"), ("b", "/dev/ram1")):
        Export(guest, name, node, "192.0.2.0/24 rw")
    options = f"sessname=s path=ip:{net.a.ip} {HOLD} device_path="
    for name in "ab":
        peer.write(MAP_DEVICE, options + name)
    taken, kept = (find_disk(peer, name, "s") for name in "ab")
    path = f"/sys/class/rtrs-client/s/paths/ip:{net.b.ip}@ip:{net.a.ip}"
    peer.write(f"{path}/disconnect", 1)
    wait_until(lambda: not guest.listdir(SERVER_DEVICES), "the session to end")
    writer = taken.start_held("write")
    guest.write(MAP_DEVICE, options + "a")
    find_disk(guest, "a", "s").unmap()
    guest.write(MAP_DEVICE, options + "a access_mode=ro")

    peer.write(f"{path}/reconnect", 1)
    assert kept.do("write") == 0 and writer.wait(check=False).status == errno.EIO
    assert taken.get("closed_reason") == "fenced"
    assert first_bytes(guest, "/dev/ram0", 4096) == bytes(4096)
    assert guest.listdir("/sys/class/rtrs-server") == ["s", "s.1"]
    guest.wait_dmesg("another client has this session name")
    peer.wait_dmesg('session "s": another client uses this session name')


@pytest.mark.peer("mainline")
def test_mainline_client(guest, peer):
    """It reopens a disk as if its operator had asked, and is known by its RTRS session."""
    net = serve_peer(guest, peer)
    guest.load("rnbd_client")
    Export(guest, "a", "/dev/ram0", "192.0.2.0/24 rw")
    options = f"path=ip:{net.a.ip} device_path=a"
    peer.write(MAP_DEVICE, f"sessname=s {options}")
    disk = find_disk(peer, "a", "s")
    path = f"/sys/class/rtrs-client/s/paths/ip:{net.b.ip}@ip:{net.a.ip}"
    peer.write(f"{path}/disconnect", 1)
    wait_until(lambda: not guest.listdir(SERVER_DEVICES), "the session to end")
    guest.write(MAP_DEVICE, f"sessname=successor {options}")
    find_disk(guest, "a", "successor").unmap()
    peer.write(f"{path}/reconnect", 1)
    guest.wait_dmesg('"s": may not resume "a"', timeout=30)
    assert disk.do("write") == errno.EIO and first_bytes(guest, "/dev/ram0", 4096) == bytes(4096)
