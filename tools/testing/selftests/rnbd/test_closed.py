# SPDX-License-Identifier: GPL-2.0-only
"""A server offers no disk until somebody says so."""
import errno

import pytest

from ..rtrs.peer import Client, Peer, descriptor, read_header
from ..rtrs.util import PORT
from . import wire
from .table import ROOT, Export, Tool
from .test_exports import EXPORTS_ONLY, serve_peer
from .util import MAP_DEVICE, Rig, fails_with, find_disk


def test_other_host(guest, peer):
    """Neither a bare modprobe nor a change at run time lets it in. dev_search_path does."""
    net = serve_peer(guest, peer)
    options = f"sessname=s path=ip:{net.a.ip} device_path=/dev/ram0"

    def is_refused():
        for access in ("ro", "rw"):
            with fails_with(errno.ENOENT):
                peer.write(MAP_DEVICE, f"{options} access_mode={access}")

    def reload(*parameters):
        guest.unload("rnbd_server")
        guest.load("rnbd_server", *parameters)

    is_refused()
    guest.wait_dmesg("no disk is offered to other hosts; .* with dev_search_path=/")
    guest.write(EXPORTS_ONLY, "Y")
    guest.write(EXPORTS_ONLY, "N")
    is_refused()
    reload("dev_search_path=", f"allowed_clients={net.b.ip}")
    assert guest.read(f"{ROOT}/by_path") == "local\n"
    is_refused()
    reload("dev_search_path=/", "exports_only=Y")
    with fails_with(errno.EPERM):
        guest.write(EXPORTS_ONLY, "N")
    is_refused()

    reload("dev_search_path=/")
    peer.write(MAP_DEVICE, options)
    assert find_disk(peer, "/dev/ram0", "s").do("write") == 0
    Export(guest, "a", "/dev/ram1")
    with fails_with(errno.EACCES):
        peer.write(MAP_DEVICE, "sessname=s device_path=a")
    guest.wait_dmesg(f"to allow it: rnbdctl export a --client {net.b.ip}=rw")


def test_local_process(guest):
    """It has the same address as this kernel's client, which needs no set-up."""
    rig = Rig(guest, f"port_nr={PORT}", net=guest.switch())
    assert rig.map("/dev/ram1", f"dest_port={PORT}").do("write") == 0
    client = Client(Peer(rig.net.a, rig.net.b))
    request = wire.open_request(b"/dev/ram0")
    client.send(0, 56, request + read_header(len(request), descriptor(0, client.rkey, 56)),
                56 + len(request))
    assert client.response() == (0, errno.ENOENT) and rig.exports() == ["ram1"]
    guest.wait_dmesg('"peer": no disk is offered to other hosts')


def test_mounted(guest):
    """It can be read but not written, and a disk that has a writer cannot be mounted."""
    rig = Rig(guest, "dev_search_path=/")
    guest.run("mkdir mnt; mkfs.ext4 -q /dev/ram0 2M; mount /dev/ram0 mnt")
    guest.defer("! mountpoint -q mnt || umount mnt")
    for access in ("rw", "migration"):
        with fails_with(errno.EBUSY):
            rig.map("/dev/ram0", f"access_mode={access}")
    guest.wait_dmesg("is mounted or held on this host")
    assert rig.map("/dev/ram0", "access_mode=ro", session="reader").do("read") == 0
    guest.run("umount mnt")
    rig.map()
    assert guest.run("mount /dev/ram0 mnt", check=False).status


@pytest.mark.kernel("stock")
def test_stop(guest):
    """Also a server that has no export."""
    rig = Rig(guest, "dev_search_path=/")
    assert Tool(guest).changes("stop") == ["stop listener"]
    with fails_with(errno.ECONNRESET):
        rig.map()


def test_zoned(guest):
    rig = Rig(guest)
    guest.load("null_blk", "zoned=1", "zone_size=1", "gb=1")
    with fails_with(errno.EOPNOTSUPP):
        rig.map("/dev/nullb0")
    with fails_with(errno.EOPNOTSUPP):
        Export(guest, "a", "/dev/nullb0")
    guest.wait_dmesg("export a: .* is a zoned disk")
