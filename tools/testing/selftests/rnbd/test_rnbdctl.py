# SPDX-License-Identifier: GPL-2.0-only
"""rnbdctl on a host that is its own server. lab/test_service.py has two hosts, and reboots."""
import errno
import re

import pytest

from harness import wait_until

from . import wire
from .table import CONFIG, EXPORTS, Export, Tool
from .test_bad_server import MockServer
from .util import SMALL_SESSIONS, SPY, Disk, Rig, first_bytes

PATH = "192.0.2.1@192.0.2.2"
SECOND = "198.51.100.1@198.51.100.2"
KEY = "/run/work/a.key"


def disk_of(tool, name: str) -> Disk:
    device, = (each["device"] for each in tool("status")["mappings"] if each["name"] == name)
    return Disk(tool.guest, device.removeprefix("/dev/"))


@pytest.mark.kernel("stock")
def test_life_of_a_disk(guest):
    """From export to unexport, with what each error advises, and the file's comments kept."""
    rig, tool = Rig(guest), Tool(guest)
    guest.load("loop")
    guest.run(["hostname", "host.example.org"])
    guest.defer(["hostname", "guest"])
    tool.write("# Mine.\n")
    guest.run("truncate -s 1M 'my $(image)'")
    tool.fails("discover", PATH, saying="no table of exports")
    tool("secret", KEY)
    assert tool.changes("export", "a", "my $(image)", "--client", "192.0.2.0/24=ro",
                        "--secret-file", KEY) == ["add export a"]
    Export(guest, "hidden", "/dev/ram1", "192.0.2.9 rw")
    offer, = tool("discover", PATH)["exports"]
    assert offer == {"name": "a", "uuid": guest.read(f"{EXPORTS}/a/uuid").strip(), "size": 1 << 20,
                     "access": "ro", "needs_secret": True}

    tool.fails("map", "a", PATH, saying="does not give", hint="--client")
    tool.fails("map", "a", PATH, "--access", "ro", saying="needs a secret", hint="--secret-file")
    tool.fails("map", "a", PATH, "--port", 9, saying="refuses", hint="port")
    assert "\n[map" not in guest.read(CONFIG)
    guest.write(CONFIG, guest.read(CONFIG).replace("/24=ro", "/24=ro # Readers."))
    tool("export", "a", "--client", "192.0.2.1=rw")
    assert tool.text("map", "a", PATH, "--secret-file", KEY) == "add mapping a: /dev/rnbd0\n"
    disk = Disk(guest, "rnbd0")
    assert disk.do("write") == 0 and guest.read_bytes("/run/work/my $(image)")[:4096] == b"w" * 4096
    assert "clients = 192.0.2.0/24=ro, 192.0.2.1=rw # Readers.\n" in guest.read(CONFIG)

    # A replacement that fails leaves the mapping that there was.
    tool.fails("map", "a", PATH, "--access", "migration", saying="does not give")
    status = tool("status")
    mapping, = status["mappings"]
    assert (mapping["state"], mapping["hold_time"], mapping["serial"]) == ("open", 600,
                                                                           offer["uuid"])
    assert mapping["paths"][0]["latency_ns"] and status["users"][0]["addresses"] == ["ip:192.0.2.1"]
    rig.disconnect(mapping["session"])
    writer = disk.start_held("write")
    text = tool.text("status")
    assert "a: I/O is held: no path is up" in text and "disconnected" in text, text
    assert guest.read(KEY).strip() not in text + str(status) + guest.read(CONFIG)
    rig.reconnect(mapping["session"])
    writer.wait()

    tool.fails("unexport", "a", saying="in use", hint="--force")
    tool.fails("revoke", "a", "192.0.3.1", saying="not a client")
    text = guest.read(CONFIG)
    guest.write(CONFIG, f"{text}wrong")
    tool.fails("revoke", "a", "192.0.2.1", saying="SETTING = VALUE", hint="revoke again")
    assert disk.do("write") == errno.EIO
    guest.write(CONFIG, text)
    tool("revoke", "a", "192.0.2.1")
    assert "192.0.2.1=none" in guest.read(CONFIG)
    mapping, = tool("status")["mappings"]
    assert mapping["io_errors"] == 1 and "rnbdctl remap a" in mapping["explanation"]
    tool("export", "a", "--client", "192.0.2.1=rw")
    tool("remap", "a")
    holder = disk.hold_open()
    tool.fails("unmap", "a", saying="in use", hint="lsblk")
    holder.kill()
    assert tool.changes("unmap", "/dev/rnbd0") == ["remove mapping a"]
    assert tool.changes("unexport", "a") == ["remove export a"]
    assert guest.read(CONFIG) == "[rnbd]\nversion = 1\n# Mine.\n"
    assert not guest.run(["losetup", "--list"]).out


@pytest.mark.kernel("stock")
def test_apply(guest):
    """It changes the difference alone, and a wrong file changes nothing."""
    rig, tool = Rig(guest), Tool(guest)
    guest.wire(index=1)
    guest.load("loop")
    guest.run("truncate -s 1M image")
    text = ("[export a]\ndevice = /run/work/image\nclients = 0.0.0.0/0=rw\n"
            "[export b]\ndevice = /dev/ram1\nclients = 0.0.0.0/0=rw\n"
            f"[map a]\npaths = {PATH}\n")
    tool.write(text)
    first = ["add export a", "add export b", "add mapping a"]
    assert tool.changes("apply", "--dry-run") == first and not guest.listdir(EXPORTS)
    assert tool.changes("apply") == first
    by_hand, disk = rig.map("b"), disk_of(tool, "a")
    disk.hold_open()
    assert tool.changes("apply") == []

    closed = text.replace("0.0.0.0/0=rw", "")
    for wrong, saying in ((f"{closed}port = x", ":11: port"),
                          (f"{closed}secret_file = {KEY}", ":11: cannot read"),
                          (f"{closed}[export c]\ndevice = /dev/absent", ":12: there is no"),
                          (closed.replace("ram1", "ram2"), "export b is in use")):
        tool.write(wrong)
        tool.fails("apply", saying=saying)
    guest.write(KEY, "x" * 32)
    tool.write(f"{closed}secret_file = {KEY}")
    tool.fails("apply", saying="other users", hint="chmod 600")
    tool.write(f"{text}access = ro")
    tool.fails("apply", saying="cannot unmap a")
    assert disk.do("write") == 0 and by_hand.do("write") == 0

    guest.run("truncate -s 2M image")
    tool.write(text.replace(PATH, f"{PATH}, {SECOND}") + "hold_time = 5")
    session = disk.get("session")
    assert tool.changes("apply") == ["grow export a", "change mapping a",
                                     f"change session {session}"]
    paths = f"/sys/class/rtrs-client/{session}/paths"
    assert len(guest.listdir(paths)) == 2 and disk.get("hold_time") == "5"
    wait_until(lambda: disk.number("size") == 4096, "the disk to grow")
    tool.write(text)
    tool("apply")
    assert guest.listdir(paths) == [rig.path]

    # A restart of the server, with the file attached anew.
    tool("stop", "--only", "exports")
    writer = disk.start_held("write", 8192)
    assert tool.changes("apply") == ["add export a", "add export b", "start listener"]
    writer.wait()
    assert first_bytes(guest, disk.node, 12288) == b"w" * 4096 + bytes(4096) + b"w" * 4096

    tool.write("")
    assert tool.changes("apply", "--force") == ["remove export a", "remove export b",
                                                "remove mapping a"]
    assert guest.exists(by_hand.dir) and not guest.exists(disk.dir)


@pytest.mark.kernel("stock")
def test_files(guest):
    """A file's own bytes are served, past the page cache, and its deletion is reported."""
    rig, tool = Rig(guest), Tool(guest)
    guest.run("mkfs.ext4 -q /dev/ram0; mkdir fs mnt; mount /dev/ram0 fs")
    guest.defer("umount --lazy fs")
    part = rig.loop(4 << 20, "--offset=1048576", file="fs/image")
    guest.run(f"mkfs.ext4 -q {part}; mount {part} mnt")
    arguments = ("export", "a", "fs/image", "--client", "192.0.2.1=rw")
    tool.fails(*arguments, saying="is mounted")
    guest.run("umount mnt")
    tool(*arguments)
    disk = rig.map("a")
    assert disk.do("write") == 0 and first_bytes(guest, "fs/image", 4096) == b"w" * 4096
    assert guest.read(f"/sys/dev/block/{guest.read(f'{EXPORTS}/a/dev').strip()}/loop/dio") == "1\n"
    guest.run("rm fs/image")
    assert "a: its file has been deleted" in tool.text("status")


@pytest.mark.kernel("stock")
def test_killed_while_revoking(guest):
    """The right does not return, and an edit keeps the file's owner and comments."""
    rig, tool = Rig(guest), Tool(guest)
    tool.write(f"[export a]\ndevice = {rig.spy()} ; Old.\nclients = 192.0.2.7=ro,\n"
               "  192.0.2.1=rw ; Ours.\n")
    guest.run(f"chown 1000:1001 {CONFIG}; chmod 640 {CONFIG}")
    tool("apply")
    rig.stall_spy(rig.map("a"))
    process = guest.start(tool.argv("export", "a", "--client", "192.0.2.1=none"))
    wait_until(lambda: "none" in guest.read(f"{EXPORTS}/a/clients"), "the right to go")
    process.kill()
    guest.write(f"{SPY}/stall", 0)
    assert tool.changes("apply") == [] and "none" in guest.read(f"{EXPORTS}/a/clients")
    assert guest.read(CONFIG).endswith("; Old.\nclients = 192.0.2.7=ro, 192.0.2.1=none\n; Ours.\n")
    assert guest.run(["stat", "-c", "%u:%g %a", CONFIG]).out == "1000:1001 640\n"

    guest.write(f"{EXPORTS}/a/clients", "192.0.2.1 rw")
    assert "a: the file gives it other clients" in tool.text("status")


@pytest.mark.kernel("stock")
def test_keep_going(guest):
    """A wrong section spoils only itself, and what it has set up stays."""
    Rig(guest)
    tool = Tool(guest)
    tool.write("[export a]\ndevice = /dev/ram0\n[map m]\nhold_time = 10m\n")
    assert tool.changes("apply", "--only", "exports") == ["add export a"]
    tool.write("[exprot a]\ndevice = /dev/ram0\n[export b]\ndevice = /dev/ram1\n")
    tool.fails("apply", "--retry", saying=":3: expected [rnbd], [export NAME]")
    assert guest.listdir(EXPORTS) == ["a", "b"]


@pytest.mark.kernel("stock")
def test_retry(guest):
    """A mapping starts on the path that works, and the rest follows when it can."""
    Rig(guest)
    tool = Tool(guest)
    tool.write(f"[map a]\npaths = {SECOND}, {PATH}\n")
    process = guest.start(tool.argv("apply", "--only", "mappings", "--retry"))
    process.wait_for("no such export")
    Export(guest, "a", "/dev/ram0", "0.0.0.0/0 rw")
    process.wait_for("add mapping a")
    process.wait_for(f"cannot add path {SECOND}")
    assert Disk(guest, "rnbd0").do("write") == 0 and process.running
    guest.wire(index=1)
    process.wait()
    assert len(tool("status")["mappings"][0]["paths"]) == 2


def test_bad_lists(guest):
    """A server's list cannot go on for ever, or put other text before the reader."""
    server = MockServer(guest)
    script = f"exec 3<>/dev/discover-rnbd; echo sessname=d path={server.rig.path} " \
             "dest_port=4321 >&3; cat <&3"
    server.set(wire.LIST, "reply", wire.list_reply(b"a"))
    result = guest.run(script, check=False)
    assert result.out.startswith("name=a uuid=7575") and result.out.count("\n") == 1, result
    assert "Protocol error" in result.err
    for reply in (wire.list_reply(b"a\nname=b"), wire.list_reply(b"a" * 255), wire.list_reply(b""),
                  wire.list_reply(b"a", access=3), wire.list_reply(b"a", cursor=2**32 - 1),
                  wire.list_reply(b"a", kind=wire.OPEN)):
        server.set(wire.LIST, "reply", reply)
        result = guest.run(script, check=False)
        assert not result.out and "Protocol error" in result.err, result


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
@pytest.mark.timeout(1800)
def test_two_hundred(guest):
    """Four times the exports and mappings take at most five times the instructions."""
    tool = Tool(guest)
    guest.load("brd", "rd_nr=200", "rd_size=64")
    guest.wire()
    for module in ("rnbd_server", "rnbd_client"):
        guest.load(module)
    command = " ".join(map(str, tool.argv("apply"))) + " >out"
    costs = {}

    def busy():
        """Not the clock, which races ahead while the guest waits for the host's files."""
        return int(re.search(r"^cpu0(?: \d+){6} (\d+)", guest.read("/proc/schedstat"), re.M)[1])

    def cost():
        before = busy()
        guest.run(command)
        return busy() - before

    # The first round fills the caches, and the second is what any run costs.
    for count in (1, 1, 51, 200):
        tool.write("".join(f"[export e{n}]\ndevice = /dev/ram{n}\nclients = 192.0.2.1=rw\n"
                           f"[map e{n}]\npaths = {PATH}\n" for n in range(count)))
        first = cost()
        assert len(guest.listdir("/sys/class/rnbd-client/ctl/devices")) == count
        again = cost()
        assert guest.read("/run/work/out") == "Nothing to change.\n"
        assert Disk(guest, f"rnbd{count - 1}").do("write") == 0
        assert first_bytes(guest, f"/dev/ram{count - 1}", 512) == b"w" * 512
        costs[count] = first, again
        tool("stop")
    guest.log(str(costs))
    for base, few, many in zip(*costs.values()):
        assert many - base < 5 * (few - base), costs


def check_other_server(guest, peer):
    """It has no list to give, and its devices are mapped by path."""
    net, tool = guest.connect(peer), Tool(guest)
    peer.load("brd", "rd_nr=1", "rd_size=4096")
    peer.load("rtrs_server", *SMALL_SESSIONS)
    peer.load("rnbd_server")
    guest.load("rnbd_client")
    tool.fails("discover", net.b.ip, saying="no table of exports", hint="path")
    tool("secret", KEY)
    tool.fails("map", "/dev/ram0", net.b.ip, "--secret-file", KEY, saying="no secret")
    assert tool.changes("map", "/dev/ram0", net.b.ip) == ["add mapping ram0"]
    assert disk_of(tool, "ram0").do("write") == 0
    assert first_bytes(peer, "/dev/ram0", 4096) == b"w" * 4096
    assert tool.changes("unmap", "ram0") == ["remove mapping ram0"]


@pytest.mark.kernel("stock")
@pytest.mark.peer("mainline")
def test_mainline_server(guest, peer):
    check_other_server(guest, peer)


@pytest.mark.kernel("stock")
@pytest.mark.peer("release")
def test_release_server(guest, peer):
    check_other_server(guest, peer)
