# SPDX-License-Identifier: GPL-2.0-only
"""Devices in containers."""
from harness import wait_until

from .util import Host, containers, roce_sockets, rping, start_traffic


def devices(guest):
    return sorted(guest.listdir("/sys/class/infiniband"))


def test_shared_mode(guest):
    """Two namespaces talk across their veth pair, and only they listen on the RoCE port."""
    a, b = containers(guest)
    before = a.packets("va")
    rping(a, b)
    assert a.packets("va") > before + 20
    assert roce_sockets(a) and not roce_sockets(Host(guest, None, "", ""))

    a.run("rdma link del rxea")
    wait_until(lambda: not roce_sockets(a), "the last device's sockets to close")
    assert roce_sockets(b)


def test_same_addresses(guest):
    """Two pairs of namespaces use the same addresses, without hearing each other."""
    a, b = containers(guest)
    c, d = containers(guest, "cd")
    rping(c, d)
    assert c.counter("rcvd_pkts") > 50 and a.counter("rcvd_pkts") == b.counter("rcvd_pkts") == 0
    rping(a, b)


def test_packet_in_another_namespace(guest):
    """A packet for a device's address does not reach it from where another host has that too."""
    a, b = containers(guest)
    c, d = containers(guest, "cd")
    junk = f"bash -c 'echo -n junk >/dev/udp/{a.ip}/4791';"
    assert a.ip == c.ip
    c.run(junk)
    d.run(junk)
    wait_until(lambda: c.counter("drop_bad_length") == 2, "the packets to be counted")
    assert a.counter("drop_bad_length") == b.counter("drop_bad_length") == 0


def test_exclusive_mode(guest):
    """Each namespace sees only the device that was moved into it."""
    guest.run("rdma system set netns exclusive")
    a, b = containers(guest)
    for host in (a, b):
        guest.run(f"rdma dev set {host.dev} netns {host.netns}")
        assert guest.run(f"ip netns exec {host.netns} ls /sys/class/infiniband").out.split() == \
            [host.dev]
    assert not devices(guest)
    rping(a, b)

    guest.run("ip netns del a; ip netns del b")
    wait_until(lambda: not guest.run("rdma system set netns shared", check=False).status and
               not devices(guest), "the namespaces and their devices to go")


def test_deleted(guest):
    """A namespace is not kept alive by its device, and takes the device with it."""
    a, b = containers(guest)
    server, _ = start_traffic(a, b)
    guest.run("ip netns del a")
    server.kill()
    wait_until(lambda: not devices(guest), "both ends of the pair to lose their devices")
    wait_until(lambda: not roce_sockets(b), "the sockets to close")


def test_netdev_moved(guest):
    """A netdev that leaves its namespace loses its device, and can get a new one."""
    a, b = containers(guest)
    guest.run("ip netns add c; ip -n a link set va netns c")
    wait_until(lambda: devices(guest) == ["rxeb"] and not roce_sockets(a), "the device to go")

    c = Host(guest, "c", "rxec", a.ip)
    c.ip_batch(f"address add {c.ip}/24 dev va; link set va up; link set lo up")
    c.add_link("va")
    c.wait_gid()
    rping(b, c)
