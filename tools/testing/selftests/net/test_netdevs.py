# SPDX-License-Identifier: GPL-2.0-only
"""Devices on stacked netdevs, and netdevs that change under their devices."""
import re
from contextlib import suppress

import pytest

from harness import wait_until
from harness.guest import MAX_GIDS

from ..lab import stock_tools
from .util import containers, namespaces, rping, start_traffic

# The ip commands that make netdev "top", and the netdev that gets the device.
STACKS = {
    "vlan": ("link add link {veth} name top type vlan id 42", "{veth}"),
    "bridge": ("link add top type bridge; link set {veth} master top", "top"),
    "macvlan": ("link add link {veth} name top type macvlan", "top"),
    "macvlan_gid": ("link add link {veth} name top type macvlan", "{veth}"),
    "macvlan_on_vlan": ("link add link {veth} name tagged up type vlan id 42;"
                        "link add link tagged name top type macvlan", "top"),
}


@pytest.mark.parametrize("stack", STACKS.values(), ids=STACKS)
def test_stacked(guest, stack):
    """rping runs between addresses on a netdev that lies over the veth."""
    make, owner = stack
    hosts = namespaces(guest, make + "; link set top up; address add {address} dev top")
    for host in hosts:
        host.add_link(owner.format(veth=f"v{host.netns}"))
        host.wait_gid()
    before = hosts[0].packets("top")
    rping(*hosts)
    assert hosts[0].packets("top") > before + 10


def test_arrival_on_another_netdev(guest):
    """A macvlan's parent answers ARP for it too, and UDP takes what then arrives there."""
    a, b = hosts = namespaces(guest, "link add link {veth} name top up type macvlan;"
                                     "address add {address} dev top")
    for host in hosts:
        host.add_link("top")
        host.wait_gid()
    a.ip_batch("link set va address 02:00:00:00:00:0a")
    b.ip_batch(f"neighbour replace {a.ip} lladdr 02:00:00:00:00:0a dev top")
    b.run(f"ping -c1 {a.ip}")
    rping(a, b)


@pytest.mark.parametrize("when", ["before", "after"])
def test_vrf(guest, when):
    """The netdev joins a VRF before or after it gets its device. No sysctl helps."""
    hosts = namespaces(guest, "address add {address} dev {veth}; link add red up type vrf table 7")
    for host in hosts:
        join = f"link set v{host.netns} master red"
        if when == "before":
            host.ip_batch(join)
        host.add_link(f"v{host.netns}")
        if when == "after":
            host.ip_batch(join)
        host.wait_gid()
    a, b = hosts
    b.run(f"ping -I red -c1 {a.ip}")
    for service in ("uc", "ud", "read"):
        out = guest.run(["burst-load", service, a.ip, b.ip, "count=10"]).out
        assert "lost=0\nfaults=0\n" in out, out
    assert a.packets("va") > 30


@pytest.mark.kernel("debug")
@pytest.mark.parametrize("mode", ["l2", "l3"])
def test_ipvlan(guest, mode):
    """Two children of one parent have one MAC address, and a node GUID each."""
    guest.run("ip link add parent up type veth peer name other; ip link set other up")
    hosts = namespaces(guest)
    for host in hosts:
        guest.run(f"ip link add link parent name top netns {host.netns} type ipvlan mode {mode}")
        host.ip_batch(f"link set top up; address add {host.ip}/24 dev top")
        host.add_link("top")
        host.wait_gid()
    rping(*hosts)


@pytest.mark.parametrize("shortcuts", [1, 0])
def test_default_gid_is_no_address(guest, shortcuts):
    """GID 0 comes from the MAC address, and is the device's own even if the netdev lacks it."""
    guest.run("""ip link add d0 type dummy; ip link set d0 addrgenmode none; ip link set d0 up
                 ip address add fe80::1234/64 dev d0 nodad
                 rdma link add rxe0 type rxe netdev d0""")
    guest.write("/sys/class/infiniband/rxe0/shortcuts", shortcuts)
    command = "ibv_rc_pingpong -g 0 -e -c -n 20"
    server = guest.start(command)
    guest.wait_listening(stock_tools.EXCHANGE_PORT)
    assert "20 iters" in guest.run(f"{command} localhost").out
    assert "invalid data" not in server.wait().out


@pytest.mark.parametrize("kind", ["dummy", "lo", "macvlan"])
def test_unknown_speed(guest, kind):
    """Querying the port of a netdev that has no speed logs nothing."""
    guest.run("ip link add dummy up type dummy; ip link add link dummy name macv up type macvlan")
    guest.run(f"rdma link add rxe0 type rxe netdev {kind.removesuffix('lan')}")
    assert "SDR" in guest.read("/sys/class/infiniband/rxe0/ports/1/rate")
    assert "speed is unknown" not in guest.dmesg()


def test_bond(guest):
    """A connection over a bond outlives the loss of the active link."""
    guest.load("bonding", "max_bonds=0")
    a, b = namespaces(guest)
    a.ip_batch("link add spare type veth peer name spare netns b; link set va down;"
               "link add top type bond mode active-backup miimon 100;"
               "link set va master top; link set spare master top; link set top type bond "
               "primary va")
    b.ip_batch("link add top type bridge; link set vb master top; link set spare master top up")
    for host in (a, b):
        host.ip_batch(f"link set top up; address add {host.ip}/24 dev top")
        host.add_link("top")
        host.wait_gid()
    server, client = start_traffic(a, b)
    before = a.packets("spare")
    assert before < a.packets("va")
    b.run("ip link set vb down")
    wait_until(lambda: a.packets("spare") > before + 100, "the traffic to move")
    assert server.running and client.running


def test_refusals(guest):
    """A VLAN uses its parent's device, and a netdev has at most one."""
    net = guest.wire()
    guest.run(f"ip link add link {net.a.netdev} name tagged type vlan id 7")
    for netdev, error in (("tagged", "not permitted"), (net.a.netdev, "File exists")):
        result = guest.run(f"rdma link add more type rxe netdev {netdev}", check=False)
        assert result.status and error in result.err, result


def test_short_gid_table(guest):
    """max_gids sets the length of new devices' tables, within its bounds."""
    for wrong in (0, 2, 1025, -1, "many"):
        with suppress(OSError):
            guest.write(MAX_GIDS, wrong)
            raise AssertionError(f"max_gids took {wrong}")
    guest.write(MAX_GIDS, 3)
    a, b = containers(guest)
    guest.write(MAX_GIDS, 9)
    assert len(guest.listdir(a.port_file("gids"))) == 3
    assert re.search(r"gid_tbl_len:\s+3\n", a.run(f"ibv_devinfo -v -d {a.dev}").out)
    rping(a, b)


def test_mtu_changes(guest):
    """The active MTU follows the netdev's, and new connections use it."""
    a, b = hosts = containers(guest)
    for mtu, active in ((9000, 4096), (700, 512), (1500, 1024)):
        for host in hosts:
            host.run(f"ip link set v{host.netns} mtu {mtu}")
        assert re.search(rf"active_mtu:\s+{active} ", a.run("ibv_devinfo -d rxea").out), mtu
        rping(a, b)


def test_address_changes(guest):
    """GIDs follow the addresses, and so does the name of the parent."""
    a, b = containers(guest)
    rping(a, b)
    a.run(f"ip address del {a.ip}/24 dev va")
    wait_until(lambda: not a.has_gid(), "the old GID to go")
    a.ip = "192.0.2.7"
    a.ip_batch("link set va down; link set va name renamed address 02:00:00:00:07:07 up;"
               f"address add {a.ip}/24 dev renamed")
    a.wait_gid()
    assert guest.read("/sys/class/infiniband/rxea/parent") == "renamed\n"
    rping(a, b)


@pytest.mark.parametrize("case", ["own_end", "far_end"])
def test_link_events(guest, case):
    """Down and up raise port events, and rdma_cm connects again afterwards."""
    a, b = containers(guest)
    rping(a, b)
    watcher = a.start("ibv_asyncwatch -d rxea")
    watcher.wait_for("async event FD")
    switch = a if case == "own_end" else b
    switch.run(f"ip link set v{switch.netns} down")
    watcher.wait_for("IBV_EVENT_PORT_ERR")
    a.wait_port("DOWN")
    assert ("Disabled" if case == "own_end" else "Polling") in guest.read(a.port_file("phys_state"))

    switch.run(f"ip link set v{switch.netns} up")
    watcher.wait_for("IBV_EVENT_PORT_ACTIVE")
    for host in (a, b):
        host.wait_port("ACTIVE")
        host.wait_gid()
    rping(a, b)
    assert re.findall(r"IBV_EVENT_PORT_(\w+)", watcher.out) == ["ERR", "ACTIVE"], watcher.out
    assert a.counter("link_downed") == 1


@pytest.mark.machine(cmdline="ipv6.disable=1")
def test_without_ipv6(guest):
    """IPv4 works on a kernel whose IPv6 is switched off."""
    assert not guest.exists("/proc/net/if_inet6")
    net = guest.wire()
    stock_tools.pingpong(net.a, net.b)
    stock_tools.rping(net.a, net.b)


@pytest.mark.parametrize("family", ["4", "6"], ids=["ipv4", "ipv6"])
def test_port_taken(guest, family):
    """Adding a link says that UDP port 4791 is in use, and works once it is free."""
    net = guest.wire(rdma=False)
    squatter = guest.start(["udp_squatter", family])
    squatter.wait_for("bound")
    result = guest.run(f"rdma link add rxe0 type rxe netdev {net.a.netdev}", check=False)
    assert result.status and "Address already in use" in result.err, result
    assert f"UDP port 4791 is in use over IPv{family}" in guest.dmesg(), guest.dmesg()

    squatter.kill()
    squatter.wait(check=False)
    net.a.add_link()
    net.b.add_link()
    stock_tools.rping(net.a, net.b)
