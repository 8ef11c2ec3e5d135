# SPDX-License-Identifier: GPL-2.0-only
"""Persistent reservations, and the fence agent. test_cluster.py has Pacemaker."""
import errno
import random
import struct

import pytest

from harness import TOP, wait_until

from . import state, wire
from .power import SERVER, FileServer, hosts
from .reservation_model import CONFLICT, Model
from .table import ROOT, Export, Tool
from .test_bad_client import RawClient
from .test_bad_server import MockServer
from .util import MAP_DEVICE, SERVER_DEVICES, SPY, Rig, fails_with, find_disk, first_bytes
from .wire import READ

SHARED = ("access_mode=migration", "hold_time=3600")
PATH_FAILED = 0x10000
WRITE_EXCLUSIVE, EXCLUSIVE_ACCESS, REG_ONLY = 1, 2, 3


def words(disk, action: str, kind: int = 0, key: int = 0, other: int = 0) -> list:
    return [disk.node, action, kind, key, other]


def command(disk, *arguments) -> int:
    return int(disk.guest.run(["reserve_op", *words(disk, *arguments)]).out)


def share(guest, device: str = "/dev/ram0") -> Export:
    """Its reservation would outlast the test."""
    guest.defer(["rm", "-f", state.STATE])
    return Export(guest, "a", device, "0.0.0.0/0 migration")


def cluster(guest, device: str = "/dev/ram0", rig=None):
    rig = rig or Rig(guest)
    export = share(guest, device)
    return rig, export, [rig.map("a", *SHARED, session=name) for name in ("s", "t")]


def register(disks, kind: int) -> None:
    """Their keys are 1 and 2, and the first makes the reservation."""
    for key, disk in enumerate(disks, 1):
        assert command(disk, "register", 0, 0, key) == 0
    assert command(disks[0], "reserve", kind, 1) == 0


def restart(guest, export, script: str = ":"):
    guest.write(f"{ROOT}/listen", 0)
    export.remove()
    guest.unload("rnbd_server")
    guest.run(script)
    guest.load("rnbd_server", "exports_only=Y")
    return share(guest)


@pytest.mark.soak
def test_model(guest):
    """After each drawn command, both clients may read and write what the model says."""
    rig, export, disks = cluster(guest)
    rng, model, disks = random.Random(guest.seed), Model(), dict(zip("st", disks))
    actions = ["register", "replace", "replace", "reserve", "reserve", "reserve", "release",
               "preempt", "preempt", "abort", "clear"]
    types, written = set(), 0
    for batch in guest.rounds(6):
        steps, expected = [], []
        # The first of each batch make sure that every type comes up.
        script = [("s", "replace", 0, 0, 1), ("s", "clear", 0, 1, 0), ("s", "replace", 0, 0, 1),
                  ("s", "reserve", batch % 6 + 1, 1, 0), ("t", "replace", 0, 0, 2)]
        for _ in range(40):
            client = rng.choice("st")
            key = model.keys.get(client, 0) if rng.random() < 0.9 else rng.randrange(4)
            kind = rng.choice([model.type, rng.randint(1, 6), rng.randint(1, 6), rng.randrange(8)])
            action = rng.choice(actions)
            step = script.pop(0) if script else (
                client, action, 0 if action in ("register", "replace", "clear") else kind, key,
                rng.randrange(4))
            steps.append(words(disks[step[0]], *step[1:]))
            expected.append(model.run(*step))
            types.add(model.type)
            for name, disk in disks.items():
                for operation in ("read", "write"):
                    allowed, fill = model.allows(name, operation), rng.randrange(256)
                    steps.append(words(disk, operation, 0, fill))
                    expected.append(0 if allowed else -errno.EBADE)
                    written = fill if allowed and operation == "write" else written
        found = guest.run(["reserve_op", *(word for step in steps for word in step)]).out.split()
        for index, (step, status) in enumerate(zip(steps, expected)):
            assert int(found[index]) == status, (index, step, found[index], status)
        assert first_bytes(guest, "/dev/ram0", 512) == bytes([written]) * 512
        assert {export.get("reservation"), *(disk.get("reservation") for disk in disks.values())} \
            == {str(model)}

        # Neither a new mapping nor a new server changes who is who.
        if batch % 3 == 1:
            for disk in disks.values():
                disk.unmap()
            export = restart(guest, export)
            disks = {name: rig.map("a", *SHARED, session=name) for name in disks}
            assert export.get("reservation") == str(model)
    assert types == set(range(7))


@pytest.mark.parametrize("action", ["preempt", "abort"])
def test_io_in_flight(guest, action):
    """A preempt returns only when the disk has finished what its victim had sent."""
    rig = Rig(guest)
    rig, export, (victim, winner) = cluster(guest, rig.spy(), rig)
    register([victim, winner], WRITE_EXCLUSIVE)
    writer = rig.stall_spy(victim)
    preempt = guest.start(["reserve_op", *words(winner, action, WRITE_EXCLUSIVE, 2, 1)])
    wait_until(lambda: "holder 0x2" in export.get("reservation"), "the preempt to begin")
    assert victim.do("write", 4096) == errno.EBADE
    wait_until(lambda: guest.read(f"{SERVER_DEVICES}/spy/sessions/s/state") == "stuck\n",
               "a second to pass")
    assert preempt.running
    guest.write(f"{SPY}/stall", 0)
    assert preempt.wait().out == "0\n" and writer.wait(check=False).status == 0
    assert "generation 3" in export.get("reservation") and victim.do("flush") == 0


def test_who_may(guest):
    """The right, the mode and the address all count, and a closed disk says so."""
    rig, export, (first, second) = cluster(guest)
    register([first, second], EXCLUSIVE_ACCESS)
    reader = rig.map("a", "access_mode=ro", session="r")
    assert command(reader, "register", 0, 0, 3) == -errno.EROFS and reader.do("read") == errno.EBADE
    Export(guest, "b", "/dev/ram1", "192.0.2.1 rw")
    assert command(rig.map("b"), "register", 0, 0, 3) == -errno.EOPNOTSUPP

    # Another host with the holder's session name is not the holder, until it has its address.
    for disk in (first, find_disk(guest, "b", "s")):
        disk.unmap()
    old_path, net = rig.path, guest.wire(index=1)
    rig.path = f"ip:{net.a.ip}@ip:{net.b.ip}"
    namesake = rig.map("a", *SHARED)
    assert namesake.do("write") == errno.EBADE and command(namesake, "clear", 0, 1) == CONFLICT
    guest.write("/sys/class/rtrs-client/s/add_path", old_path)
    assert namesake.do("write") == 0

    guest.write(f"{ROOT}/listen", 0)
    second.wait_state("closed")
    assert command(second, "clear", 0, 2) == PATH_FAILED


def test_outages(guest):
    """A registered writer resumes whatever the other has done. A preempted one does not."""
    rig, export, (first, second) = cluster(guest)
    register([first, second], REG_ONLY)
    for preempted in (False, True):
        rig.disconnect()
        wait_until(lambda: not guest.exists(f"{SERVER_DEVICES}/ram0/sessions/s"), "it to be gone")
        writer = first.start_held("write", 4096)
        second.unmap()
        second = rig.map("a", *SHARED, session="t")
        assert not preempted or command(second, "preempt", REG_ONLY, 2, 1) == 0
        assert second.do("write") == 0
        rig.reconnect()
        assert writer.wait(check=False).status == (errno.EIO if preempted else 0)
    assert first.get("closed_reason") == "fenced"


def test_stored_record(guest):
    """Every later release must read this record alike. If it is damaged, no sharer resumes."""
    rig = Rig(guest, net=guest.switch())
    guest.write(state.STATE, state.reservation(b"a", WRITE_EXCLUSIVE, 1, (0xa1, b"s", rig.net.a.ip),
                                               (0xb2, b"t", rig.net.a.ip)))
    rig, export, (first, second) = cluster(guest, rig=rig)
    assert export.get("reservation") == \
        "generation 7\ntype write-exclusive\nholder 0xb2\nkeys 0xa1 0xb2"
    assert first.do("write") == errno.EBADE and second.do("write") == 0 and first.do("read") == 0
    restart(guest, export, f"printf x | dd of={state.STATE} bs=1 seek=300 conv=notrunc")
    for disk in (first, second):
        disk.wait("closed_reason", "fenced")


def test_bad_peers(guest):
    """A repeated command runs once, and neither side takes what the other must not send."""
    server = MockServer(guest)
    disk = server.map()
    for kind, count in ((7, 0), (1, 9)):
        server.set(wire.RESERVATION, "reply", struct.pack("<H6xBB", wire.RESERVATION, kind, count))
        with fails_with(errno.EPROTO):
            disk.get("reservation")
    server.set(wire.RESERVATION, "errno", errno.EINVAL)
    assert command(disk, "register", 0, 0, 1) == -errno.EOPNOTSUPP

    export, client = share(guest), RawClient(server.rig)
    device = client.open(b"a")
    for message, code in ((wire.reservation(device, 1, 1, action_key=5), 0),
                          (wire.reservation(device, 1, 1, action_key=5), 0),
                          (wire.reservation(device, 2, 1, action_key=5), errno.EBADE),
                          (wire.reservation(device, 0, 6, key=5), errno.EDOM),
                          (wire.reservation(device, 3, 7, key=5), errno.EDOM),
                          (wire.reservation(device, 4, 3, 255, key=5), errno.EDOM),
                          (wire.reservation(device ^ 1, 5, 6, key=5), errno.ENOTCONN),
                          (wire.reservation(device, 6, 6, key=5)[:-1], errno.EINVAL)):
        assert client.send(READ, message, 88) == code, message
    assert export.get("reservation") == "generation 1\ntype none\nholder 0x0\nkeys 0x5"


@pytest.mark.kernel("stock")
def test_fence_agent(guest):
    """Of two nodes that fence each other the first wins, and the loser can be let back in."""
    rig, export, (alice, bob) = cluster(guest)

    def agent(disk, action: str, node: str):
        return guest.run(f"printf 'action={action}\\r\\n devices = {disk.node}\\nport={node}\\n"
                         f"other=1' | {TOP}/scripts/fence_rnbd", check=False)

    assert agent(alice, "on", "alice").status == 0 and bob.do("write") == errno.EBADE
    assert "no other node has a key" in agent(alice, "off", "alice").err
    assert agent(bob, "on", "bob").status == 0 and bob.do("write") == 0
    assert agent(bob, "off", "alice").status == 0 and alice.do("write") == errno.EBADE
    loser = agent(alice, "off", "bob")
    assert loser.status == 1 and "this node has been fenced" in loser.err and bob.do("write") == 0
    assert [agent(bob, "status", node).status for node in ("alice", "bob")] == [2, 0]
    assert "write-exclusive-all-regs" in Tool(guest).text("status")
    assert agent(alice, "on", "alice").status == 0 and alice.do("write") == 0


def test_power_cut(log):
    """A preempt that has returned is in force after the server has lost its power."""
    with hosts(log, "ours", FileServer) as (client, server):
        server.power_on()
        server.guest.run("truncate -s 1M /srv/a; sync; "
                         "rnbdctl export a /srv/a --client 192.0.2.1=migration")
        for name in "st":
            client.write(MAP_DEVICE,
                         f"sessname={name} path=ip:{SERVER} device_path=a {' '.join(SHARED)}")
        victim, winner = (find_disk(client, "a", name) for name in "st")
        register([victim, winner], WRITE_EXCLUSIVE)
        assert command(winner, "preempt", REG_ONLY, 2, 1) == 0
        before = winner.get("reservation")
        server.cut()
        server.power_on()
        assert winner.do("write") == 0 and winner.get("reservation") == before
        victim.wait("closed_reason", "fenced")
        victim.set("remap_device", 1)
        assert victim.do("write") == errno.EBADE and victim.do("read") == 0


@pytest.mark.kernel("debug")
def test_read_by_the_kernel(guest):
    """The SCSI target reads keys and the reservation through operations that have no ioctl."""
    rig, export, disks = cluster(guest)
    guest.load_test_module("rnbd/pr_reader")
    parameters = "/sys/module/pr_reader/parameters"

    def read(room: int) -> list[int]:
        """The keys' generation, count and values; the reservation's generation, type and key."""
        guest.write(f"{parameters}/room", room)
        guest.write(f"{parameters}/state", disks[1].node)
        return [int(word) for word in guest.read(f"{parameters}/state").split()]

    assert read(2) == [0] * 7
    register(disks, REG_ONLY)
    assert read(2) == [2, 2, 1, 2, 2, REG_ONLY, 1]
    assert read(1) == [2, 2, 1, 0, 2, REG_ONLY, 1]
    assert command(disks[1], "preempt", WRITE_EXCLUSIVE, 2, 1) == 0
    assert read(2) == [3, 1, 2, 0, 3, WRITE_EXCLUSIVE, 2]
