# SPDX-License-Identifier: GPL-2.0-only
"""Mapping and unmapping, against everything that can happen meanwhile."""
import errno
import random

import pytest

from harness import wait_until

from .util import CLIENT_DEVICES, MAP_DEVICE, Rig, fails_with, fio_command, start_write


@pytest.mark.parametrize("backend", ["ram", "empty"])
def test_cycles(guest, backend):
    """100 mappings under one name, with no pause and no failure."""
    rig = Rig(guest, rtrs=("sess_queue_depth=4",))
    device, sectors = "/dev/ram0", 65536
    if backend == "empty":
        # As in blktests: an unbound loop device, and the host's own address.
        guest.load("loop")
        device, sectors = guest.run("losetup -f").out.strip(), 0
        rig.path = f"ip:{rig.net.a.ip}"
    guest.run(f"""for ((i = 0; i < 100; i++)); do
                      echo {rig.options(device)} >{MAP_DEVICE}
                      read -r size </sys/block/rnbd0/size
                      ((size == {sectors}))
                      echo normal >/sys/block/rnbd0/rnbd/unmap_device
                  done""", timeout=3000)
    assert not guest.listdir("/sys/class/rtrs-client")
    wait_until(lambda: not rig.exports(), "the last export to close")


def test_forced_unmap(guest):
    """Dirty data is written out, and the disk's number is kept until its last user leaves."""
    rig = Rig(guest)
    disk = rig.map()
    holder = disk.hold_open()
    guest.run(f"head -c 8192 /dev/urandom | tee data >{disk.node}")
    with fails_with(errno.EBUSY):
        disk.unmap()
    disk.unmap("force")
    guest.run("cmp -n 8192 data /dev/ram0")
    assert rig.map("/dev/ram1").name == "rnbd1"
    assert guest.run("rmmod rnbd_client", check=False).status
    holder.kill()
    holder.wait(check=False)
    assert rig.map("/dev/ram2").name == "rnbd0"


def test_concurrent_mappings(guest):
    """Writers that race to make one session share it, and one path is mapped once."""
    rig = Rig(guest)
    writers = [rig.start_map(f"/dev/ram{index % 4}") for index in range(8)]
    assert sum(not writer.wait(check=False).status for writer in writers) == 4
    assert guest.listdir("/sys/class/rtrs-client") == ["s"] and len(rig.exports()) == 4
    guest.unload("rnbd_client")
    wait_until(lambda: not rig.exports(), "unloading to close the exports")


@pytest.mark.machine(parallel=True)
@pytest.mark.soak
def test_unmap_races(guest):
    """Two unmaps race each other, openers, a reconnect, a remap, a resize and force_close."""
    rig = Rig(guest, net=guest.switch())
    rng = random.Random(guest.seed)
    for _ in guest.rounds(3):
        disk = rig.map("/dev/ram0", f"hold_time={rng.choice((0, 600))}")
        reader = guest.start(f"while dd if={disk.node} of=/dev/null iflag=direct bs=16k count=4; "
                             "do :; done")
        writes = [(f"{disk.dir}/rnbd/unmap_device", "force"),
                  (f"{disk.dir}/rnbd/unmap_device", "normal"),
                  (f"{disk.dir}/rnbd/remap_device", "1"), (f"{disk.dir}/rnbd/resize", "4096"),
                  (f"{rig.client_path()}/reconnect", "1"),
                  ("/sys/class/rnbd-server/ctl/devices/ram0/sessions/s/force_close", "1")]
        rng.shuffle(writes)
        for process in [start_write(guest, *write) for write in writes] + [reader]:
            process.wait(check=False)
        assert not guest.exists(disk.dir) and not guest.listdir(CLIENT_DEVICES)
        wait_until(lambda: not rig.exports(), "the export to close")


@pytest.mark.machine(count_instructions=True, cpus=1)
@pytest.mark.parametrize("how", ["normal", "force"])
def test_unmap_is_prompt(guest, how):
    """It takes under 5 s, although the server is silent and a reconnect is waiting for it."""
    rig = Rig(guest)
    disk = rig.map()
    # An idle guest's clock leaps, so the silence starts inside the script, with tc at hand.
    rig.net.netem("delay 0")
    assert guest.seconds_for(f"""
        tc qdisc change dev {rig.net.a.netdev} root netem loss 100%
        echo 1 >{rig.client_path()}/reconnect &
        read -rt 0.2 <> <(:) || :
        echo {how} >{disk.dir}/rnbd/unmap_device
        wait""") < 5
    assert not guest.exists(disk.dir) and not guest.listdir("/sys/class/rtrs-client")


@pytest.mark.parametrize("victim", ["client_device", "server_device", "server_module"])
def test_removal_under_io(guest, victim):
    """I/O fails instead of hanging, and the disk can still be unmapped."""
    rig = Rig(guest, net=guest.switch())
    disk = rig.map()
    fio = guest.start(fio_command(disk.node, "--size=4M", "--loops=1000000"))
    wait_until(lambda: int(guest.read(f"{disk.dir}/stat").split()[4]), "the first writes")
    guest.run({"client_device": f"rdma link del {rig.net.a.dev}",
               "server_device": f"rdma link del {rig.net.b.dev}",
               "server_module": "rmmod rnbd_server"}[victim])
    assert "Input/output error" in fio.wait(check=False).err
    disk.wait_state("closed")
    disk.unmap()


def test_removed_backend(guest):
    """The server's disk goes away under its export: here, it is a mapping itself."""
    rig = Rig(guest)
    lower = rig.map()
    upper = rig.map(lower.node, session="upper")
    assert upper.do("write") == 0
    lower.unmap("force")
    assert upper.do("write") == errno.EIO
    upper.unmap()
    wait_until(lambda: not rig.exports(), "the exports to close")
