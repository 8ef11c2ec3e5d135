# SPDX-License-Identifier: GPL-2.0-only
"""Each of rxe-doctor's findings is provoked, and where it can be, mended as it says."""
import json
import re

import pytest

from harness import TOP, wait_until

from ..lab import stock_tools

DOCTOR = TOP / "scripts/rxe-doctor"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def examine(guest, *arguments, prefix=()):
    """Return the findings, having checked that the exit status agrees with them."""
    if not guest.exists("/run/work/rxe-doctor"):
        # Where an unprivileged user can read it.
        guest.run(["cp", "-r", DOCTOR, DOCTOR.with_name("rxe_suite"), "."])
    result = guest.run([*prefix, "/usr/bin/python3", "-S", "rxe-doctor", "--json",
                        "--interval=0", *arguments], check=False)
    assert not result.err, result.err
    report = json.loads(result.out)
    assert report["problems"] == sum(found["status"] == "problem" for found in report["findings"])
    assert result.status == bool(report["problems"])
    return report["findings"]


def problems(guest, *arguments, prefix=()):
    """Each failed check's findings."""
    failed = {}
    for found in examine(guest, *arguments, prefix=prefix):
        if found["status"] == "problem":
            failed.setdefault(found["check"], []).append(found)
    return failed


def mend(guest, failed):
    for findings in failed.values():
        for found in findings:
            guest.run(found["fix"])


def test_healthy(guest):
    """Nothing is wrong, the GID that it names works, and the one that it warns of does not."""
    net = guest.wire(rdma=False)
    guest.run(f"ip -6 address flush dev {net.a.netdev} scope link; "
              f"ip -6 address flush dev {net.b.netdev} scope link")
    net.a.add_link()
    net.b.add_link()
    out = guest.run([DOCTOR, net.a.dev]).out
    assert re.findall(r"^ok +(?:rxe0 )?(\w+):", out, re.M) == [
        "module", "memlock", "access", "library", "firewall", "access", "link", "gid", "mtu",
        "sysfs", "counters"], out
    assert f"use GID index {net.a.gid} ({net.a.ip})" in out and "index 0 is no address" in out
    assert "the active MTU is 1024" in out
    stock_tools.pingpong(net.a, net.b)

    server = guest.start(f"ibv_rc_pingpong -d {net.a.dev} -g 0")
    guest.wait_listening(stock_tools.EXCHANGE_PORT)
    guest.run(f"ibv_rc_pingpong -d {net.b.dev} -g 0 {net.a.ip}", check=False)
    assert "Failed to modify QP to RTR" in server.wait(check=False).err
    assert guest.run([DOCTOR, "--interval=-1"], check=False).status == 2


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
def test_module(guest):
    """No rdma_rxe, and mainline's."""
    failed = problems(guest)
    assert set(failed) == {"module", "device"}
    assert failed["module"][0]["message"] == "rdma_rxe is not loaded"
    guest.load("rdma_rxe", origin="mainline")
    found, = problems(guest)["module"]
    assert "the kernel's own" in found["message"] and "modprobe -r rdma_rxe" in found["fix"]


def test_device_and_link(guest):
    """From no device to a working one, on a netdev whose name a shell would run."""
    name = "x$(reboot);'"
    guest.run(["ip", "link", "add", name, "mtu", "1000", "up", "type", "veth", "peer", "name", "z"])
    guest.defer(["ip", "link", "del", "z"])
    guest.run("ip link set z up")
    squatter = guest.start(["udp_squatter", "4"])
    squatter.wait_for("bound")
    failed = problems(guest)
    assert set(failed) == {"device", "port"}
    assert "udp_squatter" in guest.run(failed.pop("port")[0]["fix"]).out
    squatter.kill()
    squatter.wait(check=False)
    mend(guest, failed)
    assert "(only rxe0)" in problems(guest, "rxe9")["device"][0]["message"]

    guest.run(["ip", "link", "set", "dev", name, "down"])
    guest.run("ip link set z down")
    failed = problems(guest)
    assert set(failed) == {"link", "gid", "mtu"}
    failed["gid"][0]["fix"] = failed["gid"][0]["fix"].replace("ADDRESS/BITS", "192.0.2.1/24")
    mend(guest, failed)
    assert "no carrier" in problems(guest)["link"][0]["message"]
    guest.run("ip link set z up")
    wait_until(lambda: not problems(guest), "a clean report")


@pytest.mark.kernel("stock")
def test_access_and_memlock(guest):
    """An unprivileged user with a low limit, and device nodes that are closed or missing."""
    guest.wire()
    guest.run("chmod 600 /dev/infiniband/uverbs0; rm /dev/infiniband/rdma_cm")
    limited = ["prlimit", "--memlock=65536:unlimited", *NOBODY]
    failed = problems(guest, "rxe0", prefix=limited)
    assert set(failed) == {"access", "memlock"} and len(failed["access"]) == 2
    assert failed.pop("memlock")[0]["fix"] == "ulimit -l unlimited"
    mend(guest, failed)
    statuses = {found["check"]: found["status"] for found in examine(guest, "rxe0", prefix=NOBODY)}
    assert statuses.pop("firewall") == "skipped" and set(statuses.values()) == {"ok"}

    guest.unload("rdma_ucm")
    guest.defer("modprobe rdma_ucm")
    # Root needs no limit.
    failed = problems(guest, "rxe0", prefix=limited[:2])
    assert [found["fix"] for found in failed.pop("access")] == ["modprobe rdma_ucm"] and not failed


@pytest.mark.kernel("stock")
def test_firewall(guest):
    """Exactly the chains that stop RoCE are named, and the advice opens them."""
    net = guest.wire()
    chains = {
        "stop_port": "; udp dport 4791 drop",
        "stop_range": "; ip saddr 192.0.2.0/24 udp dport 4000-5000 reject",
        "stop_set": "; udp dport @ports counter drop",
        "stop_policy": "policy drop; ct state invalid accept; iif lo accept; tcp dport 4791 accept",
        "stop_jump": "; jump refuse",
        "stop_map": "; meta l4proto vmap { tcp : accept, udp : goto refuse }",
        "pass_subnet": "policy drop; ip saddr { 192.0.2.0/23, 203.0.113.1 } accept",
        "pass_tcp": "; tcp dport 4791 drop; udp dport != 4791 udp dport 53 drop",
        "pass_policy": "policy drop; udp dport { 53, 4791 } accept",
        "pass_netdev": "policy drop; iifname { a0, b0, lo } accept",
        "pass_order": "; meta l4proto udp accept; jump refuse",
    }
    guest.write("/run/work/rules", "\n".join([
        "table inet t {", "set ports { type inet_service; elements = { 4791, 1 }; }",
        "chain refuse { meta l4proto udp drop; }",
        *(f"chain {name} {{ type filter hook input priority 0; {body.lstrip('; ')}; }}"
          for name, body in chains.items()), "}\n"]))
    guest.run("nft -f rules")
    failed = problems(guest, "rxe0")
    assert [found["message"].split()[3] for found in failed["firewall"]] == \
        sorted(name for name in chains if name.startswith("stop"))
    mend(guest, failed)
    assert not problems(guest, "rxe0")
    guest.run("nft delete chain inet t pass_policy; nft insert rule inet t stop_policy "
              "meta l4proto tcp accept")
    stock_tools.pingpong(net.a, net.b)


def test_counters(guest):
    """Loss shows while it happens, and not afterwards."""
    net = guest.switch()
    server = guest.start(f"exec rping -s -a {net.a.ip} -S 60000")
    guest.wait_rdma_listening(stock_tools.RPING_PORT)
    client = guest.start(f"exec rping -c -a {net.a.ip} -I {net.b.ip} -S 60000")
    wait_until(lambda: net.a.counters()["sent_pkts"] > 200, "traffic")
    net.netem("loss 5%")
    found, = wait_until(lambda: [
        found for found in problems(guest, "rxe0", "--interval=1").get("counters", [])
        if "packets are lost" in found["message"]], "the loss to be noticed")
    assert "qdisc" in guest.run(found["fix"]).out
    for process in (client, server):
        process.kill()
        process.wait(check=False)
    wait_until(lambda: not problems(guest, "rxe0", "--interval=1"), "a clean report")


PROVOCATIONS = {
    "damaged": "tc qdisc add dev b0 root netem corrupt 30%; "
               "while :; do rxe-conformance -F -a rxe1 -b rxe0 model/mix/atomics || :; done",
    "no receive posted": "while :; do rxe-conformance -F -a rxe1 -b rxe0 'diagnostics/*/RNR_*'; "
                         "done",
    "flapping": "while :; do ip link set a0 down; ip link set a0 up; done",
    "refused": "while :; do rxe-conformance -F -a rxe1 -b rxe0 'datagram/*/wrong_qkey'; done",
}


@pytest.mark.parametrize("cause", [
    pytest.param(cause, id=cause.split()[-1]) for cause in PROVOCATIONS])
def test_counter_causes(guest, cause):
    """Each other kind of error counter gets its own explanation."""
    guest.wire()
    guest.dynamic_debug("module rdma_rxe +p")
    guest.start(PROVOCATIONS[cause])
    wait_until(lambda: any(cause in found["message"] for found in
                           problems(guest, "rxe0", "--interval=1").get("counters", [])), cause)


def test_rnr_is_no_loss(guest):
    """A missing receive makes the sender repeat itself, and is not reported as loss."""
    guest.wire()
    guest.start(["buggy", "no_receive", "rxe0", "rxe1"]).wait_for("^done")
    found = problems(guest, "--interval=1")["counters"]
    assert [(each["device"], each["message"].split(": ")[1]) for each in found] == \
        [(device, "a receiver has no receive posted") for device in ("rxe0", "rxe1")], found


@pytest.mark.kernel("stock")
@pytest.mark.parametrize("kind", ["tun", "lo"])
def test_not_ethernet(guest, kind):
    """rdma_cm finds no device there. The doctor says so, and what works instead."""
    if kind == "tun":
        guest.load("tun")
        guest.run("ip tuntap add t0 mode tun; ip link set t0 up; "
                  "ip address add 192.0.2.1/24 dev t0")
        guest.start(["python3", "-c", "import fcntl, signal; f = open('/dev/net/tun', 'r+b', 0); "
                     "fcntl.ioctl(f, 0x400454ca, b't0'.ljust(16, bytes(1)) + bytes([1]) + "
                     "bytes(23)); print('open', flush=True); signal.pause()"]).wait_for("open")
    guest.run(f"rdma link add first type rxe netdev {'t0' if kind == 'tun' else 'lo'}")
    address = "192.0.2.1" if kind == "tun" else "127.0.0.1"
    assert guest.run(f"rping -c -a {address} -C 1", check=False).status
    found, = problems(guest)["type"]
    assert "is not Ethernet, so rdma_cm" in found["message"]
    if kind == "tun":
        assert "type vxlan id 1 dstport 4789 dev t0" in found["fix"]
        return

    guest.defer([DOCTOR.with_name("rxe"), "down"])
    address = re.search(r"GID index \d+ is (.*)\. Try", guest.run(
        f"{DOCTOR.parent}/{found['fix']}").out)[1]
    end = guest.start(f"rping -s -a {address} -C 3 -V")
    guest.wait_rdma_listening(stock_tools.RPING_PORT)
    guest.run(f"rping -c -a {address} -C 3 -V")
    end.wait()


def test_connectx(guest):
    """A card with its own RoCE on, below a bridge. sysfs and devlink are stand-ins here."""
    guest.run("""ip link add br0 up type bridge; ip link add c0 up master br0 type veth peer name c1
                 rdma link add rxe0 type rxe netdev br0
                 mkdir -p bin 0000:03:00.0 mlx5_core; ln -s ../mlx5_core 0000:03:00.0/driver""")
    guest.write("/run/work/bin/devlink", '#!/bin/sh\necho "$*" >asked; cat answer\n')
    guest.run("chmod +x bin/devlink")
    fake = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /sys/class/net/c0/; '
            'ln -s "$PWD/0000:03:00.0" /sys/class/net/c0/device; PATH=$PWD/bin:$PATH exec "$@"',
            "-"]
    answer = "pci/0000:03:00.0:\n  name enable_roce type generic\n    values:\n" \
             "      cmode driverinit value "
    guest.write("/run/work/answer", answer + "false\n")
    assert "card" not in problems(guest, prefix=fake)
    guest.write("/run/work/answer", answer + "true\n")
    found, = problems(guest, prefix=fake)["card"]
    assert guest.read("/run/work/asked") == "dev param show pci/0000:03:00.0 name enable_roce\n"
    assert found["fix"] in " ".join((TOP / "Documentation/admin-guide/troubleshooting.rst")
                                    .read_text().replace("\\\n", "").split())


def test_other_namespace(guest):
    """A container's device is not judged by the host's netdevs."""
    guest.run("""ip netns add a; ip -n a link add d0 type veth peer name d1
                 ip netns exec a rdma link add rxe0 type rxe netdev d0""")
    assert [found["status"] for found in examine(guest) if found["check"] == "link"] == ["skipped"]
    assert "link" in problems(guest, prefix=["ip", "netns", "exec", "a"])
