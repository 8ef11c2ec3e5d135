# SPDX-License-Identifier: GPL-2.0-only
"""rxe up and rxe down."""
import re

import pytest

from harness import TOP, build, wait_until
from harness.host import host_run

from ..lab import stock_tools
from .util import RXE, refused, rxe


def state(guest):
    return guest.run("ip -o address; ip -o link; ip route show table all; ip netns; rdma link; "
                     "ls /run/rxe-up.json 2>&1 || :").out


def run_advice(guest, out):
    """The last line is a server, a pause and a client. Here the pause lasts as long as needed."""
    server, client = out.splitlines()[-1].split("& sleep 1;")
    listener = guest.start(f"{server} -e -n 20")
    wait_until(lambda: not guest.run(f"{client} -e -n 20", check=False).status, "the client")
    assert "20 iters" in listener.wait().out


@pytest.mark.kernel("stock")
@pytest.mark.machine(parallel=True)
def test_private(guest):
    """Programs work with their defaults, and down leaves what was there before."""
    before = state(guest)
    out = guest.run([RXE, "up"]).out
    run_advice(guest, out)
    made = state(guest)
    device, = rxe(guest, "up")["devices"]
    assert state(guest) == made and f"GID index {device['gid_index']} is {device['address']}" in out

    address = device["address"]
    for server, port, client, result in (
            ("ibv_rc_pingpong -g 0 -n 20", 18515, "{server} localhost", "20 iters"),
            ("ibv_ud_pingpong -g 0 -n 20", 18515, "{server} localhost", "20 iters"),
            ("ib_write_bw -n 50", 18515, "{server} localhost", r"65536 +50 "),
            ("fi_pingpong -p verbs -e msg -I 10 -S 64 -c", 47592, "{server} " + address, "=10"),
            ("env UCX_TLS=ib ucx_perftest -t tag_bw -n 50 -w 2", 13337, "{server} localhost",
             "Final: +50 "),
            (f"rping -s -a {address} -C 3 -V", None, f"rping -c -a {address} -C 3 -V -v",
             "ping-2")):
        sent = guest.read("/sys/class/infiniband/rxe0/ports/1/counters/port_xmit_packets")
        listener = guest.start(server)
        guest.wait_listening(port) if port else guest.wait_rdma_listening(stock_tools.RPING_PORT)
        assert re.search(result, guest.run(client.format(server=server)).out), server
        listener.wait()
        assert guest.read("/sys/class/infiniband/rxe0/ports/1/counters/port_xmit_packets") != sent
    assert "speed is unknown" not in guest.dmesg()

    assert {"kind": "netdev", "name": "rxe-local"} in rxe(guest, "down")["removed"]
    assert state(guest) == before and rxe(guest, "down") == {"removed": []}


@pytest.mark.fresh
@pytest.mark.parametrize("mode", ["shared", "exclusive"])
def test_pair(guest, mode):
    """Two namespaces, in both modes of the RDMA core."""
    guest.run(["rdma", "system", "set", "netns", mode])
    before = state(guest)
    out = guest.run([RXE, "up", "--pair"]).out
    assert guest.run([RXE, "up", "--pair"]).out == out
    run_advice(guest, out)
    assert len(rxe(guest, "down")["removed"]) >= 2
    wait_until(lambda: not guest.read("/proc/driver/rdma_rxe/devices"), "the devices to go")
    assert state(guest) == before


def test_existing_netdev(guest):
    """Its addresses change only on request, and what others have made stays."""
    guest.run("""ip link add x0 up type veth peer name x1; ip link set x1 up
                 ip address add 192.0.2.1/24 dev x0; ip link add y0 type veth peer name y1""")
    guest.run("rdma link add theirs type rxe netdev x1")
    addresses = guest.run("ip -o -4 address").out
    assert rxe(guest, "up", "x0")["devices"] == rxe(guest, "up", "x0")["devices"] == [
        {"device": "rxe0", "netdev": "x0", "gid_index": 1, "address": "192.0.2.1"}]
    assert "down or has no address" in guest.run([RXE, "up", "y0"]).out
    assert guest.run("ip -o -4 address").out == addresses
    device, = rxe(guest, "up", "x1", "--address=198.51.100.1/24")["devices"]
    assert (device["device"], device["address"]) == ("theirs", "198.51.100.1")

    # Another has taken the name of one of ours.
    guest.run("rdma link del rxe1; rdma link add rxe1 type rxe netdev y1")
    assert [thing["name"] for thing in rxe(guest, "down")["removed"]] == \
        ["198.51.100.1/24 on x1", "rxe0"]
    assert guest.listdir("/sys/class/infiniband") == ["rxe1", "theirs"]
    assert guest.run("ip -o -4 address").out == addresses

    guest.run("ip link add link y0 name v0 type vlan id 5; ip netns add rxe-b")
    before = state(guest)
    refused(guest, ["up", "v0", "--address=203.0.113.1/24"], 1, "not permitted")
    refused(guest, ["up", "--pair"], 1, "did not make it")
    refused(guest, ["up", "../lo"], 1, "there is no netdev")
    refused(guest, ["up", "x0", "--address=192.0.2.7"], 2, "ADDRESS/BITS")
    refused(guest, ["up", "x0", "--pair"], 2, "its own netdevs")
    assert state(guest) == before


@pytest.mark.kernel("stock")
@pytest.mark.provider(None)
def test_modules(guest):
    """It loads ours and unloads it again, and does not take mainline's for it."""
    refused(guest, ["why"], 1, "rdma_rxe is not loaded")
    guest.defer("rm /etc/modprobe.d/rxe.conf")

    def install(origin):
        module = build.module_path(guest.kernel, "rdma_rxe", origin)
        guest.write("/etc/modprobe.d/rxe.conf", "install rdma_rxe modprobe -a "
                    f"{' '.join(build.dependencies(module))}; insmod {module}\n")

    install("mainline")
    refused(guest, ["up"], 1, "the kernel's own rdma_rxe")
    assert not guest.is_loaded("rdma_rxe")
    install("ours")
    rxe(guest, "up")
    guest.check_origin("rdma_rxe")
    assert {"kind": "module", "name": "rdma_rxe"} in rxe(guest, "down")["removed"]
    assert not guest.is_loaded("rdma_rxe")


def test_manual_page_and_completion():
    """Both know every command and option."""
    def complete(*words):
        script = f'. {TOP}/scripts/system/rxe.bash; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); ' \
                 '_rxe "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        return host_run("bash", "-c", script, "-", RXE, *words).split()

    page = (TOP / "Documentation/man/rxe.8").read_text().replace("\\-", "-")
    commands, faults = complete(""), complete("fault", "")
    assert commands == \
        "up down secure exec rsh why top fault check strict capture run hook".split()
    assert len(faults) == 17 and complete("strict", "o") == ["on", "off"], faults
    for words in [[name] for name in commands] + [["fault", name] for name in faults]:
        options = set(complete(*words, "--")) - {"--help"}
        assert "--json" in options and not [word for word in (*words, *options) if word not in page]
    assert "RETRY_EXC_ERR" in complete("fault", "error", "--status", "")
