# SPDX-License-Identifier: GPL-2.0-only
"""The doctor, and other tools that read sysfs, on hosts as distributions and runtimes make them."""
import re

import pytest

from harness import TOP, wait_until

from ..lab import stock_tools
from ..rnbd.table import RNBDCTL, ROOT, Export
from ..rxe.util import RXE, end
from .test_findings import NOBODY, examine, mend, problems


def messages(findings, check):
    return [(found["status"], found["message"]) for found in findings if found["check"] == check]


@pytest.mark.kernel("stock")
def test_library_and_modes(guest):
    """rdma-core's rxe library or its configuration is gone, or /dev/infiniband is closed."""
    guest.host()
    for hidden in ("/etc/libibverbs.d", "/usr/lib/x86_64-linux-gnu/libibverbs"):
        without = ["unshare", "--mount", "sh", "-ec", f'mount -t tmpfs none {hidden}; exec "$@"',
                   "-"]
        assert "rxe0" not in guest.run([*without, "ibv_devices"], check=False).out
        found, = problems(guest, prefix=without)["library"]
        assert "does not find rxe0" in found["message"] and "ibverbs-providers" in found["fix"]

    guest.defer("chmod 755 /dev/infiniband")
    guest.run("chmod 666 /dev/infiniband/*; chmod 700 /dev/infiniband")
    failed = problems(guest, prefix=NOBODY)
    assert list(failed) == ["access"] and "has mode 0700" in failed["access"][0]["message"]
    mend(guest, failed)
    assert not problems(guest, prefix=NOBODY)


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
def test_vendor_core(guest):
    """The module that MLNX_OFED's ib_core needs is named by a stand-in for modinfo."""
    assert "core" not in problems(guest)
    guest.write("/run/work/modinfo", '#!/bin/sh\n[ "$3" != ib_core ] || echo mlx_compat\n')
    guest.run("chmod +x modinfo")
    found, = problems(guest, prefix=["env", "PATH=/run/work:/usr/bin"])["core"]
    assert "MLNX_OFED" in found["message"]


@pytest.mark.kernel("stock")
def test_one_subnet(guest):
    """Two devices in one namespace and subnet, with a distribution's sysctls."""
    guest.run("""ip link add x0 up type veth peer name x1; ip link set x1 up
                 ip address add 192.0.2.1/24 dev x0; ip address add 192.0.2.2/24 dev x1""")
    for index in (0, 1):
        guest.add_link(f"rxe{index}", f"x{index}", f"192.0.2.{index + 1}")
    failed = problems(guest)
    for text in (failed["subnet"][0]["message"], guest.run([RXE, "why"]).out):
        assert re.search("x0 shares a subnet with x1: .*arp_ignore=1, arp_announce=2 .*"
                         "accept_local=1", text), text
    mend(guest, failed)
    assert not messages(examine(guest), "subnet")
    server = guest.start("exec rping -s -a 192.0.2.1 -C3 -V")
    guest.wait_rdma_listening(stock_tools.RPING_PORT)
    assert "ping-2" in guest.run("rping -c -a 192.0.2.1 -I 192.0.2.2 -C3 -Vv").out
    server.wait()


@pytest.mark.kernel("stock")
def test_macvlan_pod(guest):
    """The pod's netdev has the name of the host's. Each is told the index of its own address."""
    guest.run("""ip link add x0 up type veth peer name x1; ip link set x1 up
                 ip address add 192.0.2.1/24 dev x0; rdma link add rxe0 type rxe netdev x0
                 ip netns add pod; ip link add link x0 name m0 netns pod type macvlan mode bridge
                 ip -n pod link set m0 name x0 up; ip -n pod address add 192.0.2.7/24 dev x0""")
    for prefix, address, gid in ((["ip", "netns", "exec", "pod"], "192.0.2.7", "c000:0207"),
                                 ([], "192.0.2.1", "c000:0201")):
        (_, message), = messages(examine(guest, prefix=prefix), "gid")
        index = re.match(rf"use GID index (\d+) \({address}\)", message)[1]
        assert guest.read(f"/sys/class/infiniband/rxe0/ports/1/gids/{index}").endswith(f"{gid}\n")


# For each: the rules of INPUT, and what the doctor says without and with the peer's address.
IPTABLES = (
    ("-p udp -j REJECT", "problem", "problem"),
    ("-m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT; -j DROP", "problem", "problem"),
    ("-s 192.0.2.0/24 -j ACCEPT; -j DROP", "ok", "ok"),
    ("-p udp -m multiport --dports 53,4700:4800 -j ACCEPT; -j DROP", "ok", "ok"),
    ("-s 192.0.2.2 -p udp --dport 4791 -j ACCEPT; -j DROP", "skipped", "ok"),
    ("-m mark --mark 1 -j DROP", "skipped", "skipped"))


@pytest.mark.kernel("stock")
@pytest.mark.parametrize("tool", ["iptables-legacy", "iptables-nft"])
def test_iptables(guest, tool):
    """What it says agrees with a datagram, and its advice admits only the subnet."""
    guest.defer([RXE, "down"])
    guest.run([RXE, "up", "--pair"])
    node = ["ip", "netns", "exec", "rxe-a"]

    def arrives():
        count = "/sys/class/infiniband/rxe-a/ports/1/hw_counters/drop_bad_length"
        before = guest.read(count)
        # The ping is answered or dropped after the datagram, and the counter is cached for 10 ms.
        guest.run(["ip", "netns", "exec", "rxe-b", "bash", "-c",
                   "echo >/dev/udp/192.0.2.1/4791; ping -c2 -i0.1 -W0.1 192.0.2.1"], check=False)
        return guest.read(count) != before

    for rules, alone, with_peer in IPTABLES:
        guest.run([*node, "sh", "-ec", f"{tool} -F; " + "; ".join(
            f"{tool} -A INPUT {rule}" for rule in rules.split(";"))])
        found, = (each for each in examine(guest, prefix=node) if each["check"] == "firewall")
        assert found["status"] == alone and arrives() == (alone != "problem"), (rules, found)
        if alone == "problem":
            assert found["fix"].startswith(f"{tool} -t filter -I INPUT -s 192.0.2.0/24 "), found
            guest.run([*node, "sh", "-c", found["fix"]])
            assert arrives()
        elif alone == "skipped":
            (status, _), = messages(examine(guest, "--peer=192.0.2.2", prefix=node), "firewall")
            assert "cannot tell" in found["message"] and status == with_peer, (rules, status)


@pytest.mark.kernel("stock")
def test_exporter_and_probing(guest):
    """Debian's node_exporter has the metrics, and libfabric's search for a limit logs one line."""
    guest.host()
    exporter = guest.start(["prometheus-node-exporter", "--collector.disable-defaults",
                            "--collector.infiniband"])
    guest.wait_listening(9100)
    page = guest.run(r"exec 3<>/dev/tcp/127.0.0.1/9100; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3;"
                     "grep ^node_infiniband <&3").out
    assert 'node_infiniband_port_data_received_bytes_total{device="rxe0",port="1"}' in page
    end(exporter)

    guest.run("fi_info -p verbs")
    lines = re.findall(r"failed: .*", guest.dmesg())
    assert 1 <= len(lines) <= 3 and all(
        re.search(r"-EINVAL: max_inline_data \d+ is above the limit of 512", line)
        for line in lines), lines


@pytest.mark.kernel("stock")
@pytest.mark.machine(cards="e1000e")
@pytest.mark.fresh
def test_card_link(guest):
    """The link leads to the card, costs the device no name under udev, and survives unplugging."""
    net = guest.card()
    card = guest.run(f"realpath /sys/class/net/{net.a.netdev}/device").out
    assert guest.run("realpath /sys/class/infiniband/rxe0/device").out == card
    (_, message), = messages(examine(guest, "rxe0"), "sysfs")
    assert message.endswith(card.strip().split("/")[-1])

    guest.run("udevadm test --action=add /sys/class/infiniband/rxe1")
    assert "rxe1" not in guest.listdir("/sys/class/infiniband"), "rdma-core no longer renames it"
    guest.run(f"mkdir -p /etc/udev/rules.d; cp {TOP}/scripts/system/*-rxe-name.rules "
              "/etc/udev/rules.d; udevadm test --action=add /sys/class/infiniband/rxe0")
    assert guest.run("realpath /sys/class/infiniband/rxe0/device").out == card
    guest.write(f"{card.strip()}/remove", 1)
    wait_until(lambda: not guest.exists("/sys/class/infiniband/rxe0"), "the device to go")
    guest.write("/sys/bus/pci/rescan", 1)


@pytest.mark.kernel("stock")
@pytest.mark.parametrize("narrow", ["server", "switch"])
def test_rnbdctl_names_the_mtu(guest, narrow):
    """The client has MTU 9000, and its running server, or the way there, has 1500."""
    guest.defer([RXE, "down"])
    guest.run([RXE, "up", "--pair"])
    guest.run(f"""ip -n rxe-a link set rxe-a mtu 9000; ip -n rxe-switch link set rxe-a mtu 9000
                  ip -n {'rxe-b' if narrow == 'server' else 'rxe-switch'} link set rxe-b mtu 1500
                  echo 0 | tee /sys/class/infiniband/*/batching""")
    guest.load("brd", "rd_nr=1", "rd_size=4096")
    guest.load("rnbd_server")
    guest.load("rnbd_client")
    Export(guest, "disk", "/dev/ram0", "192.0.2.1 rw")
    guest.defer(["nsenter", "--net=/run/netns/rxe-b", "sh", "-c", f"echo 0 >{ROOT}/listen"])
    guest.run(["nsenter", "--net=/run/netns/rxe-b", "sh", "-c", f"echo 1 >{ROOT}/listen"])
    result = guest.run(["nsenter", "--net=/run/netns/rxe-a", RNBDCTL, "--config=rnbd.conf",
                        "map", "disk", "192.0.2.2"], check=False)
    assert result.status == 1 and "has a smaller MTU than this host" in result.err, result
