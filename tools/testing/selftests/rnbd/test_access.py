# SPDX-License-Identifier: GPL-2.0-only
"""Who may open what."""
import errno
import socket
import struct

import pytest

from harness import wait_until

from .util import MAP_DEVICE, SERVER_DEVICES, Rig, fails_with


def test_modes(guest):
    """Readers are always welcome, a writer must be alone, and migration allows a second."""
    rig = Rig(guest)
    writer = rig.map(session="a")
    reader = rig.map("/dev/ram0", "access_mode=ro", session="b")
    assert reader.number("ro") == 1 and reader.do("write") == errno.EPERM
    assert guest.read(f"{SERVER_DEVICES}/ram0/sessions/b/read_only") == "1\n"
    assert writer.do("write") == 0
    guest.run(["cmp", "-n", "8192", reader.node, writer.node])

    with fails_with(errno.EPERM):
        rig.map(session="c")
    with fails_with(errno.EEXIST):
        rig.map("/dev//ram0", "access_mode=ro", session="a")
    assert rig.map("/dev/ram0", "access_mode=migration", session="c").do("write") == 0
    with fails_with(errno.EPERM):
        rig.map("/dev/ram0", "access_mode=migration", session="d")

    # A second device keeps the session, so that CLOSE alone must free the first.
    rig.map("/dev/ram1", session="a")
    writer.unmap()
    assert rig.map("/dev/ram0", "access_mode=migration", session="d").do("write") == 0


def test_partitions(guest):
    """A disk and its partition have one writer between them; two partitions have one each."""
    rig = Rig(guest)
    table = b"".join(struct.pack("<4xB3xII", 0x83, start, 1024) for start in (1024, 2048))
    guest.write("/run/work/backing", (bytes(446) + table).ljust(510, b"\0") + b"\x55\xaa")
    whole = rig.loop(2 << 20, "--partscan")
    parts = [rig.map(f"{whole}p{index}", session=f"p{index}") for index in (1, 2)]
    with fails_with(errno.EBUSY):
        rig.map(whole)
    for part in parts:
        part.unmap()
    wait_until(lambda: not rig.exports(), "the partitions to close")
    rig.map(whole)
    with fails_with(errno.EBUSY):
        rig.map(f"{whole}p1", session="p1")


@pytest.mark.parametrize("confine", [False, True], ids=["links_followed", "links_confined"])
def test_search_path(guest, confine):
    """Each session sees only its own directory."""
    guest.run("""mkdir -p a/disks b/disks; ln -s /dev/ram1 a/disks/out; ln -s node a/disks/in
                 mknod a/disks/node b 1 0""")
    rig = Rig(guest, "dev_search_path=/run/work/%SESSNAME%/disks",
              f"confine_symlinks={int(confine)}")
    rig.map("in", session="a")
    assert rig.exports() == ["ram0"]
    with fails_with(errno.ENOENT):
        rig.map("in", session="b")
    with fails_with(errno.ENOENT):
        rig.map("/dev/ram2", session="a")
    with fails_with(errno.EINVAL):
        rig.map("../../a/disks/node", "access_mode=ro", session="b")
    if confine:
        with fails_with(errno.EACCES):
            rig.map("out", session="a")
    else:
        rig.map("out", session="a")
        assert rig.exports() == ["ram0", "ram1"]


FLIP_LINK = """
import itertools, os
print("flipping", flush=True)
for target in itertools.cycle(["in", "out"]):
    os.link(target, "next", follow_symlinks=False)
    os.rename("next", "disk")
"""


@pytest.mark.machine(parallel=True)
def test_changing_link(guest):
    """A link that turns outwards between the server's check and its open gains nothing."""
    guest.run("mknod node b 1 0; mknod other b 1 2; ln -s node in; ln -s /dev/ram1 out; "
              "ln -s node disk")
    rig = Rig(guest, "dev_search_path=/run/work", "confine_symlinks=1")
    rig.map("other")
    guest.start(["python3", "-c", FLIP_LINK]).wait_for("flipping")
    mapped = refused = 0
    while mapped < 12 or not refused:
        try:
            disk = rig.map("disk")
        except OSError as error:
            assert error.errno == errno.EACCES, error
            refused += 1
            continue
        assert rig.exports() == ["ram0", "ram2"]
        disk.unmap()
        mapped += 1


def test_exclusive_open(guest):
    """A device in use on the server is refused, and an exported one cannot be taken."""
    rig = Rig(guest, "exclusive_open=1")
    guest.run("mkdir mnt; mkfs.ext4 -q /dev/ram0 2M; mount /dev/ram0 mnt")
    guest.defer("! mountpoint -q mnt || umount mnt")
    with fails_with(errno.EBUSY):
        rig.map()
    guest.run("umount mnt")
    rig.map()
    rig.map("/dev/ram0", "access_mode=ro", session="reader")
    assert guest.run("mount /dev/ram0 mnt", check=False).status


def test_allowed_clients(guest):
    """Other addresses are refused, with an errno that says so."""
    rig = Rig(guest, "allowed_clients=198.51.100.0/24,2001:db8::1")
    with fails_with(errno.EACCES):
        rig.map()
    assert not guest.listdir("/sys/class/rtrs-server")
    guest.write(MAP_DEVICE, f"sessname=s path=ip:{rig.net.a.ip6}@ip:{rig.net.b.ip6} "
                            "device_path=/dev/ram0")
    assert rig.find("/dev/ram0").do("write") == 0

    guest.unload("rnbd_client", "rnbd_server")
    guest.load("rnbd_server", "allowed_clients=192.0.2.0/31")
    guest.load("rnbd_client")
    assert rig.map().do("write") == 0


SEND_FRAME = """
import socket, sys
raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
raw.sendto(bytes.fromhex(sys.argv[2]), (sys.argv[1], 0))
"""
# In a frame with a CM REQ: the MAD, its local QPN, and the source address in its private data.
MAD = 14 + 20 + 8 + 12 + 8
LOCAL_QPN, CLAIMED_IP = MAD + 24 + 32, MAD + 24 + 140 + 16


def test_claimed_address(guest):
    """A host that is not listed gains nothing by writing a listed address into its request."""
    from scapy.contrib.roce import BTH
    from scapy.layers.l2 import Ether

    listed = "192.0.2.77"
    rig = Rig(guest, f"allowed_clients={listed}")
    guest.run(["ip", "route", "add", listed, "dev", rig.net.b.netdev])
    with rig.net.capture() as capture, fails_with(errno.EACCES):
        rig.map()
    frame = next(bytearray(packet.original) for packet in capture.packets()
                 if BTH in packet and packet.original[MAD + 16:MAD + 18] == b"\0\x10")
    assert frame[CLAIMED_IP:CLAIMED_IP + 4] == socket.inet_aton(rig.net.a.ip)
    frame[CLAIMED_IP:CLAIMED_IP + 4] = socket.inet_aton(listed)
    # Another communication id and QP, or it would count as a duplicate.
    frame[MAD + 24] ^= 1
    frame[LOCAL_QPN] ^= 1
    frame[40:42] = bytes(2)
    frame[-4:] = Ether(bytes(frame))[BTH].compute_icrc(None)
    guest.run(["python3", "-c", SEND_FRAME, rig.net.a.netdev, frame.hex()])
    guest.wait_dmesg(f"ip:{listed}@.*not admitted", timeout=30)
    assert not guest.listdir("/sys/class/rtrs-server")
