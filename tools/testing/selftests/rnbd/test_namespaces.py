# SPDX-License-Identifier: GPL-2.0-only
"""Clients and listeners in network namespaces."""
import errno

import pytest

from harness import wait_until

from ..net.util import containers
from .table import ROOT, Export, Tool
from .util import MAP_DEVICE, SMALL_SESSIONS, fails_with, find_disk, first_bytes


def write_in(host, path: str, text: str) -> str:
    """Returns the error message, if any."""
    argv = [*host.command("bash"), "-c", 'echo "$1" >"$2"', "-", text, path]
    return host.guest.run(argv, check=False).err


def pair(guest, names: str):
    server, client = containers(guest, names)
    # On veth, ARP is answered before the RDMA core starts to wait for it.
    wait_until(lambda: not client.run(f"ping -c1 -W1 {server.ip}", check=False).status, "a ping")
    return server, client


def load(guest) -> None:
    guest.load("brd", "rd_nr=2", "rd_size=4096")
    guest.load("rtrs_server", *SMALL_SESSIONS)
    guest.load("rnbd_server")
    guest.load("rnbd_client")


def devices(guest) -> list[str]:
    return sorted(guest.listdir("/sys/class/infiniband"))


def test_same_addresses(guest):
    """Each of two pairs stays on its own link, whoever reconnects it, and then lets go."""
    pairs = {"one": pair(guest, "ab"), "two": pair(guest, "cd")}
    load(guest)
    disks = {}
    for index, (name, (server, client)) in enumerate(pairs.items()):
        Export(guest, name, f"/dev/ram{index}", f"{client.ip} rw")
        options = f"sessname={name} path=ip:{server.ip} device_path={name} hold_time=3600"
        assert server.run(f"cat {ROOT}/listen").out == "0\n"
        assert "Connection reset" in write_in(client, MAP_DEVICE, options)
        assert not write_in(server, f"{ROOT}/listen", "1")
        assert server.run(f"cat {ROOT}/listen").out == "1\n"
        assert not write_in(client, MAP_DEVICE, options)
        disks[name] = find_disk(guest, name, name)
    with fails_with(errno.EXDEV):
        guest.write(MAP_DEVICE, "sessname=one device_path=two access_mode=ro")

    route = "ip:192.0.2.2@ip:192.0.2.1"
    for index, (name, (server, client)) in enumerate(pairs.items()):
        path = f"/sys/class/rtrs-client/{name}/paths/{route}"
        guest.write(f"{path}/reconnect", 1)
        assert disks[name].do("write") == 0
        assert first_bytes(guest, f"/dev/ram{index}", 4096) == b"w" * 4096
        assert guest.read(f"{path}/hca_name").strip() == client.dev
        assert guest.read(f"{path.replace('client', 'server')}/hca_name").strip() == server.dev

    guest.run("for name in a b c d; do ip netns del $name; done")
    assert disks["one"].do("read") == 0
    guest.write(f"{ROOT}/listen", 0)
    for disk in disks.values():
        disk.wait_state("closed")
        disk.unmap()
    wait_until(lambda: not devices(guest), "the namespaces and their devices to go")


@pytest.mark.kernel("stock")
def test_manual(guest):
    """rnbdctl listens and maps where it runs. A scope is looked up in the session's namespace."""
    server, client = pair(guest, "ab")
    load(guest)
    tool = Tool(guest)
    tool.write(f"[export data]\ndevice = /dev/ram0\nclients = {client.ip}=rw, fe80::/64=rw\n")
    guest.run([*server.command("env"), *tool.argv("apply", "--only", "exports")])
    guest.run([*client.command("env"), *tool.argv("map", "data", server.ip)])
    mapping, = tool("status")["mappings"]
    tool.fails("map", "other", server.ip, saying="another network namespace", hint="--session")

    server.ip_batch("address add fe80::1/64 dev va nodad")
    client.ip_batch("address add fe80::2/64 dev vb nodad")
    wait_until(lambda: not client.run("ping -c1 -W1 -I fe80::2%vb fe80::1%vb", check=False).status,
               "a ping")
    session = f"/sys/class/rtrs-client/{mapping['session']}"
    guest.write(f"{session}/add_path", "ip:fe80::2%vb@ip:fe80::1%vb")
    guest.write(f"{session}/paths/ip:{client.ip}@ip:{server.ip}/remove_path", 1)
    assert find_disk(guest, "data", mapping["session"]).do("write") == 0
    assert first_bytes(guest, "/dev/ram0", 4096) == b"w" * 4096
    tool("stop")
