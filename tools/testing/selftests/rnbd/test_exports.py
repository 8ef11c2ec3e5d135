# SPDX-License-Identifier: GPL-2.0-only
"""The table of exports in configfs, and the rights that it gives."""
import errno
import re

import pytest

from harness import TOP, wait_until

from . import wire
from .table import ROOT, Export
from .test_bad_client import RawClient
from .util import (MAP_DEVICE, SERVER_DEVICES, SMALL_SESSIONS, SPY, Disk, Rig, fails_with,
                   find_disk, first_bytes, start_write)
from .wire import READ, WRITE

EXPORTS_ONLY = "/sys/module/rnbd_server/parameters/exports_only"
HOLD = "hold_time=3600"
UUID = "0b7c2a6e-3f41-4d58-9c10-5a6b7c8d9e0f"


def test_settings(guest):
    """Each file is documented, and a refused value changes nothing."""
    Rig(guest)
    export = Export(guest, "a")
    page = (TOP / "Documentation/ABI/testing/configfs-rnbd-server").read_text()
    for name in guest.listdir(export.dir):
        assert re.search(rf"^What:.*/{name}$", page, re.M), name
    assert guest.run(["mkdir", f"{ROOT}/exports/two words"], check=False).status
    with fails_with(errno.ENXIO):
        export.set("enable", 1)

    good = {"device": "/dev/ram0", "uuid": UUID, "clients": "192.0.2.0/24 ro", "key": "",
            "enable": "1"}
    for name, value in good.items():
        export.set(name, f"{value}\r")
    for name, value, code in (
            ("device", "/dev/nothing", errno.ENOENT), ("device", "/dev/null", errno.ENOTBLK),
            ("device", "/dev/ram1", errno.EBUSY), ("uuid", UUID.replace("0b", "1b"), errno.EBUSY),
            ("uuid", f"{UUID}0", errno.EINVAL), ("uuid", re.sub(r"\w", "0", UUID), errno.EINVAL),
            ("clients", "192.0.2.1 rw,192.0.2.2 wo", errno.EINVAL),
            ("clients", "192.0.2.1 rw\0,192.0.2.1 none", errno.EINVAL),
            ("clients", "192.0.2.0/24 rw" + " " * 4090 + ",192.0.2.1 none", errno.EINVAL),
            ("key", "rnbd:absent", errno.ENOKEY), ("key", "fscrypt:x", errno.EINVAL),
            ("enable", "2", errno.EINVAL)):
        with fails_with(code):
            export.set(name, value)
    assert {name: export.get(name) for name in good} == good and export.get("dev") == "1:0"

    twin = Export(guest, "b")
    twin.set("device", "/dev/ram1")
    twin.set("uuid", UUID)
    with fails_with(errno.EEXIST):
        twin.set("enable", 1)


def test_nothing_else(guest):
    """The first export closes the way to all else, and its removal does not open it."""
    rig = Rig(guest, net=guest.switch())
    earlier = rig.map("/dev/ram1")
    export = Export(guest, "a", "/dev/ram0", f"{rig.net.a.ip} rw")
    for path in ("/dev/ram0", "/dev/ram2", "a/", "b"):
        with fails_with(errno.ENOENT):
            rig.map(path)
    disk = rig.map("/a")
    assert disk.do("write") == 0 and first_bytes(guest, "/dev/ram0", 4096) == b"w" * 4096
    assert guest.read(f"{SERVER_DEVICES}/ram0/sessions/s/export") == "a\n"

    # An export's rights would not bind a session that has its disk by path.
    with fails_with(errno.EBUSY):
        Export(guest, "b", "/dev/ram1")
    assert earlier.do("write") == 0
    with fails_with(errno.EBUSY):
        guest.write(EXPORTS_ONLY, "N")
    guest.run(["rmdir", f"{ROOT}/exports/b"])
    export.remove()
    disk.wait("closed_reason", "fenced")
    with fails_with(errno.ENOENT):
        rig.map("/dev/ram2")
    guest.write(EXPORTS_ONLY, "N")
    assert rig.map("/dev/ram2").do("read") == 0


def test_claimed(guest):
    """A disk is either mounted or exported, and exported once."""
    Rig(guest)
    guest.run("mkfs.ext4 -q /dev/ram0; mkdir mnt; mount /dev/ram0 mnt")
    export = Export(guest, "a")
    with fails_with(errno.EBUSY):
        export.set("device", "/dev/ram0")
    guest.run("umount mnt")
    export.set("device", "/dev/ram0")
    assert "busy" in guest.run("mount /dev/ram0 mnt", check=False).err
    with fails_with(errno.EBUSY):
        Export(guest, "b", "/dev/ram0")
    export.remove()
    guest.run("mount /dev/ram0 mnt; umount mnt")


def test_rights(guest):
    """Each mode needs its right, whatever the client sends."""
    rig = Rig(guest)
    export, client = Export(guest, "a", "/dev/ram0"), RawClient(rig)
    for rules, allowed in (("", 0), ("198.51.100.0/24 migration", 0), ("192.0.2.1 ro", 1),
                           ("192.0.2.0/24 rw", 2), ("192.0.2.1 migration", 3),
                           ("192.0.2.1 none,192.0.2.0/24 rw", 0), ("::/0 rw,192.0.2.1 ro", 1)):
        export.set("clients", rules)
        for access in (wire.RO, wire.RW, wire.MIGRATION):
            if access < allowed:
                assert client.send(WRITE, wire.close(client.open(b"a", access))) == 0
            else:
                assert client.send(READ, wire.open_request(b"a", access), 56) == errno.EACCES
    reader = client.open(b"a", wire.RO)
    assert client.send(WRITE, wire.io(reader, wire.OP_WRITE), 512) == errno.EROFS
    assert client.send(READ, wire.open_request(b"a"), 56) == errno.EPERM
    assert first_bytes(guest, "/dev/ram0", 512) == bytes(512)

    Export(guest, "b", rig.loop(1 << 20, "--read-only"), "192.0.2.1 rw")
    assert client.send(READ, wire.open_request(b"b"), 56) == errno.EROFS
    assert client.send(READ, wire.io(client.open(b"b", wire.RO), wire.OP_READ), 512) == 0

    for kind, length in ((wire.DESCRIBE, 32), (wire.LIST, 296), (wire.AUTH_OPEN, 88)):
        assert client.send(READ, wire.header(kind), length) == errno.EINVAL
        assert client.send(READ, wire.header(kind) + bytes(360), length - 1) == errno.EINVAL
    assert client.send(READ, wire.with_number(wire.DESCRIBE, reader - 1), 32) == errno.ENOTCONN
    assert client.send(READ, wire.with_number(wire.LIST, 2**32 - 1), 296) == errno.ENOENT


def test_every_path_counts(guest):
    """An address without the right can neither join a session nor stay in one."""
    rig = Rig(guest)
    export = Export(guest, "a", "/dev/ram0", "192.0.2.1 rw,198.51.100.1 ro")
    disk = rig.map("a")
    second = guest.wire(index=1)
    path = f"ip:{second.a.ip}@ip:{second.b.ip}"
    with fails_with(errno.ECONNRESET):
        guest.write("/sys/class/rtrs-client/s/add_path", path)
    guest.wait_dmesg("may not join its session")
    assert disk.do("write") == 0

    export.set("clients", "192.0.2.1 rw,198.51.100.1 rw")
    guest.write("/sys/class/rtrs-client/s/add_path", path)
    export.set("clients", "192.0.2.1 rw")
    assert disk.do("write") == errno.EIO


@pytest.mark.parametrize("rules", [
    pytest.param("", id="removed"),
    pytest.param("192.0.2.1 ro", id="read_only"),
    pytest.param("192.0.2.0/24 rw,192.0.2.1 none", id="excepted"),
])
def test_revoked(guest, rules):
    """At once, and across reconnects. The session's other disks go on."""
    rig = Rig(guest, net=guest.switch())
    export = Export(guest, "a", "/dev/ram0", "192.0.2.1 rw")
    Export(guest, "b", "/dev/ram1", "192.0.2.1 rw")
    disk, neighbour = rig.map("a", HOLD), rig.map("b", HOLD)
    export.set("clients", "192.0.2.0/25 migration")
    assert disk.do("read") == 0
    export.set("clients", rules)
    assert rig.exports() == ["ram1"]
    # With no I/O to tell it.
    disk.wait("closed_reason", "fenced")
    rig.drop_session()
    rig.reconnect()
    assert neighbour.do("write") == 0 and disk.do("write") == errno.EIO
    with fails_with(errno.EACCES):
        disk.set("remap_device", 1)
    assert first_bytes(guest, "/dev/ram0", 4096) == bytes(4096)
    export.set("clients", "192.0.2.1 rw")
    disk.set("remap_device", 1)
    assert disk.do("write") == 0


def test_revoked_while_away(guest):
    """What a failed node holds is never written."""
    rig = Rig(guest)
    export = Export(guest, "a", "/dev/ram0", "192.0.2.1 rw")
    disk = rig.map("a", HOLD)
    rig.drop_session()
    writer = disk.start_held("write")
    assert disk.get("held_requests") == "1"
    export.set("clients", "")
    rig.reconnect()
    assert writer.wait(check=False).status == errno.EIO
    assert (disk.get("closed_reason"), disk.get("io_errors")) == ("fenced", "1")
    assert first_bytes(guest, "/dev/ram0", 4096) == bytes(4096)


def test_revoking_waits_for_the_disk(guest):
    """So that no write of the old client lands after it. Other exports can be changed meanwhile."""
    rig = Rig(guest)
    export = Export(guest, "a", rig.spy(), "192.0.2.1 rw")
    writer = rig.stall_spy(rig.map("a"))
    state = f"{SERVER_DEVICES}/spy/sessions/s/state"
    wait_until(lambda: guest.read(state) == "stuck\n", "the disk to count as stuck")
    with fails_with(errno.EBUSY):
        guest.write(f"{ROOT}/listen", 0)
    killed, patient = (start_write(guest, f"{export.dir}/clients", ",") for _ in range(2))
    for process in (killed, patient):
        wait_until(lambda: "clients_store" in guest.read(f"/proc/{process.pid}/stack") and
                   guest.read(state) == "closing\n", "the write to wait")
    killed.kill()
    killed.wait(check=False)
    Export(guest, "b", "/dev/ram1", "192.0.2.1 rw")
    assert rig.map("b").do("write") == 0 and patient.running
    guest.write(f"{SPY}/stall", "0")
    patient.wait()
    assert rig.exports() == ["ram1"]
    writer.wait()


@pytest.mark.parametrize("case", ["same", "other-export", "other-disk"])
def test_restarted(guest, case):
    """The uuid vouches for a disk that was attached anew, but not against the evidence."""
    rig = Rig(guest)
    node = rig.loop(1 << 20)
    export = Export(guest, "a", node, "192.0.2.1 rw", uuid=UUID)
    disk = rig.map("a", HOLD)
    assert guest.read(f"{disk.dir}/serial") == f"{UUID}\n"
    if case == "other-disk":
        assert disk.do("write", 8192) == 0
    guest.write(f"{ROOT}/listen", 0)
    export.remove()
    writer = disk.start_held("write")
    guest.write(f"{ROOT}/listen", 1)
    disk.wait("reopen_error", errno.ENOENT)
    guest.run(f"losetup -d {node}; truncate -s 1M other; "
              f"losetup {node} {'other' if case == 'other-disk' else 'backing'}")
    Export(guest, "a", node, "192.0.2.1 rw", **({} if case == "other-export" else {"uuid": UUID}))
    status = writer.wait(check=False).status
    assert (status, disk.get("closed_reason"), first_bytes(guest, node, 512)) == (
        (0, "none", b"w" * 512) if case == "same" else (errno.EIO, case, bytes(512)))


@pytest.mark.machine(parallel=True)
@pytest.mark.soak
def test_races(guest):
    """Exports come, change and go under mappings and I/O."""
    rig = Rig(guest)
    Export(guest, "keep", "/dev/ram1", "192.0.2.1 rw")
    keeper = rig.map("keep")
    churn = guest.start(f"cd {ROOT}/exports; while :; do mkdir a; echo /dev/ram0 >a/device || :; "
                        "echo 192.0.2.1 rw >a/clients; echo 1 >a/enable || :; sleep 0.$((RANDOM%3))"
                        "; ((RANDOM % 2)) || echo >a/clients; rmdir a; done")
    for _ in guest.rounds(10):
        def mapped():
            try:
                return rig.map("a")
            except OSError as error:
                assert error.errno in (errno.ENOENT, errno.EACCES, errno.ENOTCONN, errno.EBUSY)
        disk = wait_until(mapped, "a mapping")
        wait_until(lambda: disk.do("write") == errno.EIO, "the export to go")
        disk.unmap()
    assert churn.running and keeper.do("write") == 0, churn.err


def serve_peer(guest, peer):
    net = guest.connect(peer)
    guest.load("brd", "rd_nr=2", "rd_size=4096")
    guest.load("rtrs_server", *SMALL_SESSIONS)
    guest.load("rnbd_server")
    peer.load("rnbd_client")
    return net


def check_other_client(guest, peer):
    """It maps an export by its name, and is held to its rights."""
    net = serve_peer(guest, peer)
    export = Export(guest, "a", "/dev/ram0", f"{net.b.ip} ro")
    options = f"sessname=s path=ip:{net.a.ip} device_path="
    with fails_with(errno.ENOENT):
        peer.write(MAP_DEVICE, f"{options}/dev/ram1")
    with fails_with(errno.EACCES):
        peer.write(MAP_DEVICE, f"{options}a")
    export.set("clients", f"{net.b.ip} rw")
    with fails_with(errno.EACCES):
        peer.write(MAP_DEVICE, f"{options}a access_mode=migration")
    peer.write(MAP_DEVICE, f"{options}a")
    disk: Disk = find_disk(peer, "a", "s")
    assert disk.do("write") == 0

    export.set("clients", f"{net.b.ip} ro")
    assert disk.do("write", 4096) == errno.EIO
    guest.clear_dmesg()
    peer.write(f"/sys/class/rtrs-client/s/paths/ip:{net.b.ip}@ip:{net.a.ip}/reconnect", 1)
    if peer.origin == "release":
        # It knows that it is fenced, and asks only for its operator.
        with fails_with(errno.EACCES):
            disk.set("remap_device", 1)
    guest.wait_dmesg('cannot open "a" rw: -EACCES')
    assert disk.do("write", 4096) == errno.EIO
    assert first_bytes(guest, "/dev/ram0", 8192) == b"w" * 4096 + bytes(4096)


@pytest.mark.peer("mainline")
def test_mainline_client(guest, peer):
    check_other_client(guest, peer)


@pytest.mark.peer("release")
def test_release_client(guest, peer):
    check_other_client(guest, peer)
