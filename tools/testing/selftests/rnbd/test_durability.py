# SPDX-License-Identifier: GPL-2.0-only
"""A flush reaches the disk, and fails if a write may be lost. test_power.py has real cuts."""
import errno
import re

import pytest

from harness import wait_until

from .state import STATE
from .table import Tool
from .util import (MAP_DEVICE, SMALL_SESSIONS, SPY, Rig, fails_with, find_disk, first_bytes,
                   volume)

HOLD = "hold_time=3600"


def spied(guest) -> list[str]:
    return re.findall(r"spy: (.*) prio", guest.dmesg())


def write_unflushed(disk, server) -> None:
    """The disk keeps the flush that the client sends once it is idle."""
    server.write(f"{SPY}/stall_flushes", 1)
    assert disk.do("write") == 0


def test_cache_appears(guest):
    """A volume moves from a disk without a cache to one with, as under pvmove."""
    rig = Rig(guest)
    spy = rig.spy()
    disk = rig.map(volume(guest, "v", "/dev/ram0"))
    guest.write(f"{SPY}/verbose", 1)
    guest.run(f"dmsetup reload v --table '0 8192 linear {spy} 0'; dmsetup resume --noudevsync v")
    for _ in range(5):
        guest.clear_dmesg()
        assert disk.do("write") == 0 and disk.do("flush") == 0
        assert spied(guest)[-1] == "WRITE 0+0 preflush", spied(guest)

    def is_cached():
        guest.clear_dmesg()
        return disk.do("write") == 0 and "WRITE 0+8" in spied(guest)

    wait_until(is_cached, "the client to stop sending each write with FUA")


def test_flushed_when_idle(guest):
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    guest.write(f"{SPY}/verbose", 1)
    assert disk.do("write") == 0
    guest.wait_dmesg(r"spy: WRITE 0\+0 preflush", timeout=30)
    disk.wait("unflushed_writes", 0)


@pytest.mark.kernel("stock")
@pytest.mark.parametrize("where", ["connected", "away"])
def test_failed_flush(guest, where):
    """Nobody asked for the flush that failed, so the next one must not succeed."""
    rig = Rig(guest)
    disk = rig.map(rig.spy(), HOLD)
    write_unflushed(disk, guest)
    if where == "away":
        rig.disconnect()
    wait_until(lambda: int(guest.read(f"{SPY}/stalled")), "a flush")
    guest.write(f"{SPY}/error", errno.EIO)
    guest.write(f"{SPY}/stall_flushes", 0)
    guest.write(f"{SPY}/stall", 0)
    if where == "away":
        wait_until(lambda: not rig.exports(), "the server to close the disk")
    guest.write(f"{SPY}/error", 0)
    if where == "away":
        rig.reconnect()
    assert disk.do("flush") == errno.EIO
    disk.wait("closed_reason", "lost-writes")
    assert disk.do("read") == errno.EIO
    assert "may be gone; unmount it, run: rnbdctl remap" in Tool(guest).text("status")
    disk.set("remap_device", 1)
    assert disk.do("write") == 0 and disk.do("flush") == 0


def connect(client, server):
    net = client.connect(server)
    server.load_test_module("rnbd/spy_disk")
    server.defer(lambda: release_flushes(server))
    server.load("rtrs_server", *SMALL_SESSIONS)
    server.load("rnbd_server", "dev_search_path=/")
    client.load("rnbd_client")
    return f"ip:{net.a.ip}@ip:{net.b.ip}"


def release_flushes(server) -> None:
    server.write(f"{SPY}/stall_flushes", 0)
    server.write(f"{SPY}/stall", 0)


@pytest.mark.peer("mainline")
def test_mainline_server(guest, peer):
    """It cannot tell an outage from a crash, so only a disk with nothing unflushed resumes."""
    route = connect(guest, peer)
    guest.write(MAP_DEVICE, f"sessname=s path={route} device_path=/dev/spy {HOLD}")
    disk, path = find_disk(guest, "/dev/spy", "s"), f"/sys/class/rtrs-client/s/paths/{route}"

    def outage():
        guest.write(f"{path}/disconnect", 1)
        disk.wait_state("closed")
        release_flushes(peer)
        wait_until(lambda: not peer.listdir("/sys/class/rtrs-server"), "the session to end")
        guest.write(f"{path}/reconnect", 1)

    assert disk.do("write") == 0 and disk.do("flush") == 0
    outage()
    write_unflushed(disk, peer)
    outage()
    assert disk.do("flush") == errno.EIO and disk.get("closed_reason") == "lost-writes"


@pytest.mark.peer("mainline")
@pytest.mark.parametrize("how", ["orderly", "crash"])
def test_mainline_client(guest, peer, how):
    """It has no verifier, so the server keeps it out after a crash."""
    route = connect(peer, guest)
    options = f"sessname=s path={route} device_path=/dev/spy"
    peer.write(MAP_DEVICE, options)
    disk = find_disk(peer, "/dev/spy", "s")
    assert disk.do("write") == 0
    while_open = guest.read_bytes(STATE)
    guest.unload("rnbd_server")
    disk.wait_state("closed")
    if how == "crash":
        guest.write(STATE, while_open)
    guest.load("rnbd_server", "dev_search_path=/")
    peer.write(f"/sys/class/rtrs-client/s/paths/{route}/reconnect", 1)
    if how == "crash":
        guest.wait_dmesg("its writes may have been lost; map it in a new session")
        assert disk.do("flush") == errno.EIO
        with fails_with(errno.EPERM):
            disk.set("remap_device", 1)
        disk.unmap()
        wait_until(lambda: not peer.listdir("/sys/class/rtrs-client"), "the session to end")
        peer.write(MAP_DEVICE, options)
        disk = find_disk(peer, "/dev/spy", "s")
    disk.wait_state("open")
    assert disk.do("write", 4096) == 0 and first_bytes(guest, "/dev/spy", 8192) == b"w" * 8192
