# SPDX-License-Identifier: GPL-2.0-only
"""Data and operations through a mapping."""
import errno
import re

import pytest

from .util import SPY, Rig, fails_with, fio_command, first_bytes


@pytest.mark.kernel("debug")
def test_fio_verify(guest):
    """Mixed block sizes arrive untouched, in sessions of the default size."""
    rig = Rig(guest, rtrs=(), net=guest.switch())
    disk = rig.map()
    packets = rig.net.a.tx_packets()
    guest.run(fio_command(disk.node, "--size=2M", "--bssplit=512/20:4k/30:9k/20:64k/20:300k/10",
                          "--iomem_align=512", f"--randseed={guest.seed}"))
    assert rig.net.a.tx_packets() > packets + 50
    guest.run(["cmp", "-n", "2M", disk.node, "/dev/ram0"])


# Two CPUs would reorder packets, and mainline fails a registration that it retries.
@pytest.mark.kernel("7.3-rt")
@pytest.mark.machine(cpus=1)
@pytest.mark.provider("mainline")
def test_concurrent_softirqs(guest):
    """irq_poll does not survive them. With another provider, RTRS itself must keep out of it."""
    disk = Rig(guest).map()
    guest.run(fio_command(disk.node, "--size=2M", "--bs=4k", "--loops=8"))
    guest.run(["cmp", "-n", "2M", disk.node, "/dev/ram0"])


def test_ext4(guest):
    """A file system is made, filled, unmapped, mapped again and checked."""
    rig = Rig(guest)
    backend = rig.loop(16 << 20)
    guest.defer("! mountpoint -q mnt || umount mnt")
    disk = rig.map(backend)
    guest.run(f"""mkdir mnt files; head -c 3M /dev/urandom | split -b 70001 - files/
                  mkfs.ext4 -q {disk.node}; mount {disk.node} mnt; cp -r files mnt""")
    with fails_with(errno.EBUSY):
        disk.unmap()
    guest.run("umount mnt")
    disk.unmap()

    disk = rig.map(backend)
    guest.run(f"e2fsck -fn {disk.node}; mount {disk.node} mnt; diff -r files mnt/files")


def test_operations(guest):
    """Each operation reaches the server's disk as itself, with its flags and priority."""
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    limits = {"logical_block_size": 512, "physical_block_size": 4096, "fua": 1,
              "discard_granularity": 8192, "discard_max_bytes": 2 << 20, "max_hw_sectors_kb": 124,
              "write_zeroes_max_bytes": 1 << 20, "virt_boundary_mask": 4095, "nr_requests": 16}
    assert {name: disk.number(f"queue/{name}") for name in limits} == limits
    assert guest.read(f"{disk.dir}/queue/write_cache") == "write back\n"
    assert disk.start("geometry").wait().out == "128 4 16\n"

    guest.write(f"{SPY}/verbose", "1")
    for op, expected in {"read": "READ 16+32", "write": "WRITE 16+32", "fua": "WRITE 16+32 fua",
                         "flush": "WRITE 0+0 preflush", "discard": "DISCARD 16+32",
                         "erase": "SECURE_ERASE 16+32", "zero": "WRITE_ZEROES 16+32 nounmap",
                         "punch": "WRITE_ZEROES 16+32"}.items():
        assert disk.do("write", 0, 32768) == 0
        disk.wait("unflushed_writes", 0)
        guest.clear_dmesg()
        guest.run(["ionice", "-c2", "-n3", "block_op", op, disk.node, "8192", "16384"])
        seen = re.findall(r"spy: (.*) prio=(\S+)", guest.dmesg())
        # The client flushes once it is idle. Some kernels follow even a FUA write with a flush.
        after = [[]] if op in ("read", "flush") else [[], ["WRITE 0+0 preflush"]]
        assert seen[0][0] == expected and [text for text, _ in seen[1:]] in after, (op, seen)
        assert op == "flush" or seen[0][1] == "0x4003", (op, seen)
        middle = b"w" if op in ("read", "write", "fua", "flush") else b"\0"
        assert first_bytes(guest, "/dev/spy", 32768) == b"w" * 8192 + middle * 16384 + b"w" * 8192


def test_backend_errors(guest):
    """The disk's errors reach the user, at a bounded cost in log lines."""
    rig = Rig(guest)
    disk = rig.map(rig.spy())
    for code in (errno.EIO, errno.ENOSPC, errno.ENODATA):
        guest.write(f"{SPY}/error", str(code))
        assert disk.do("write") == code
    guest.run(["fio", "--name=storm", f"--filename={disk.node}", "--direct=1", "--size=1M",
               "--continue_on_error=all", "--thread"], check=False)
    assert 3 <= len(re.findall(r"rnbd0: \w+ failed: -E", guest.dmesg())) < 100
    guest.write(f"{SPY}/error", "0")
    assert disk.do("write") == 0 and disk.get("state") == "open"


def test_poll_queues(guest):
    """Polled I/O uses the poll queues and completes with the right data."""
    rig = Rig(guest)
    disk = rig.map("/dev/ram0", "nr_poll_queues=-1")
    assert disk.get("nr_poll_queues") == "2" and len(guest.listdir(f"{disk.dir}/mq")) == 4
    assert disk.number("queue/io_poll") == 1
    guest.run(fio_command(disk.node, "--ioengine=io_uring", "--hipri", "--size=1M", "--iodepth=4"))
    guest.run(["cmp", "-n", "1M", disk.node, "/dev/ram0"])

    with fails_with(errno.EINVAL):
        rig.map("/dev/ram1")
    assert rig.map("/dev/ram1", session="plain").number("queue/io_poll") == 0
    with fails_with(errno.EINVAL):
        rig.map("/dev/ram2", "nr_poll_queues=1", session="plain")


@pytest.mark.parametrize("depth", [1, 4], ids=["depth1", "depth4"])
def test_shared_permits(guest, depth):
    """Devices share a short queue without errors, and mapping gets a turn meanwhile."""
    rig = Rig(guest, rtrs=(f"sess_queue_depth={depth}",))
    disks = [rig.map(f"/dev/ram{index}") for index in range(3)]
    endless = guest.start(fio_command(disks[0].node, "--size=1M", "--loops=1000000"))
    for job in [guest.start(fio_command(disk.node, "--size=512k")) for disk in disks[1:]]:
        job.wait()
    rig.map("/dev/ram3").unmap()
    assert endless.running and int(guest.read(f"{disks[0].dir}/stat").split()[4]) > 0


def test_partitions(guest):
    """A partition can be exported, and a mapped disk's partitions appear."""
    rig = Rig(guest)
    backend = rig.loop(4 << 20, "--partscan")
    guest.run(["addpart", backend, "1", "2048", "4096"])
    disk = rig.map(f"{backend}p1")
    assert disk.number("size") == 4096
    link = f"/sys/class/rnbd-server/ctl/devices/{backend[5:]}p1/block_dev"
    assert guest.run(["realpath", link]).out.endswith(f"/{backend[5:]}\n")

    guest.run(["addpart", disk.node, "1", "8", "64"])
    guest.run(["block_op", "write", f"{disk.node}p1", "0", "4096"])
    start = (2048 + 8) * 512
    assert first_bytes(guest, backend, start + 4096) == bytes(start) + b"w" * 4096


def test_tracepoints(guest):
    """A request can be followed from the client to the server's disk and back."""
    rig = Rig(guest)
    guest.trace("rnbd")
    disk = rig.map()
    assert disk.do("write", 8192) == 0
    disk.unmap()
    trace = guest.read_trace()
    for pattern in (r"rnbd_srv_open: session=s path=/dev/ram0 access=rw id=\d+ err=0",
                    r"rnbd_clt_state: rnbd0 init -> open",
                    r"(?s)rq=(\S+) op_flags=0x301 sector=16 length=4096.*rq=\1 err=0",
                    r"(?s)op=(\S+) id=\d+ WRITE sector=16 length=4096 flags=SYNC.*op=\1 err=0",
                    r"rnbd_srv_close: session=s"):
        assert re.search(pattern, trace), (pattern, trace)
