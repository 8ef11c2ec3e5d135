# SPDX-License-Identifier: GPL-2.0-only
"""rxe up --nodes, rxe exec, mpirun, and the faults of the switch."""
import json
import re
from pathlib import Path

import pytest

from harness import wait_until
from harness.host import host_run

from ..lab import stock_tools
from .util import RXE, end, refused, rxe


def up(guest, count):
    guest.defer([RXE, "down"])
    return [device["device"] for device in rxe(guest, "up", "--nodes", count)["devices"]]


def inside(node, *command):
    return ["ip", "netns", "exec", node, *command]


def counter(guest, node, name):
    return int(guest.read(f"/sys/class/infiniband/{node}/ports/1/hw_counters/{name}"))


def compile_allreduce(mpi, path):
    host_run(f"mpicc.{mpi}", "-O2", "-Wall", "-o", path,
             Path(__file__).parent / "extra/allreduce.c")


def test_own_device(guest):
    """A node has its name, sees one device however it is entered, and can reach any other."""
    guest.host()
    assert up(guest, 3) == ["rxe-a", "rxe-b", "rxe-c"]
    look = "ibv_devices | awk 'NR > 2 { print $1 }'; ls /sys/class/infiniband"
    assert guest.run(inside("rxe-b", "sh", "-c", look)).out.split() == ["rxe-b", "rxe-b"]
    result = guest.run([RXE, "exec", "b", "--", RXE, "rsh", "rxe-c", f"{look};", "uname", "-n;",
                        "echo $RXE_DEVICE $RXE_GID_INDEX $RXE_ADDRESS $RXE_NODES;",
                        "ls -d -- /sys/kernel/debug/rdma_rxe; exit 7"], check=False)
    assert result.status == 7 and result.out.split() == [
        *4 * ["rxe-c"], "1", "192.0.2.3", "rxe-a", "rxe-b", "rxe-c",
        "/sys/kernel/debug/rdma_rxe"], result
    assert len(guest.listdir("/sys/class/infiniband")) == 4
    assert guest.read("/proc/sys/kernel/hostname") == "guest\n"

    server = guest.start(inside("rxe-c", "ibv_rc_pingpong", "-e", "-g1", "-n20", "-c"))
    guest.wait_listening(stock_tools.EXCHANGE_PORT, "rxe-c")
    guest.run(inside("rxe-b", "ibv_rc_pingpong", "-e", "-g1", "-n20", "-c", "rxe-c"))
    server.wait()
    assert [counter(guest, f"rxe-{name}", "rdma_recvs") for name in "abc"] == [0, 20, 20]

    refused(guest, ["exec", "rxe-d", "--", "true"], 1, "rxe-a, rxe-b, rxe-c")
    refused(guest, ["up", "--pair"], 1, "a cluster of 3")
    refused(guest, ["down"], 1, "this is a node", prefix=inside("rxe-a"))
    rxe(guest, "down")
    assert not [name for directory in ("/etc", "/etc/netns", "/dev")
                for name in guest.listdir(directory) if name.startswith("rxe-")]
    refused(guest, ["exec", "a", "--", "true"], 1, "there is no cluster")


@pytest.mark.kernel("stock")
@pytest.mark.machine(parallel=True, memory=3072)
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("case", [("mpich", 8), ("openmpi", 3)], ids=["mpich", "openmpi"])
def test_allreduce(guest, case):
    """With no option but the number of ranks, each runs on its own node and uses its device."""
    mpi, count = case
    compile_allreduce(mpi, guest.share / "allreduce")
    nodes = up(guest, count)
    out = guest.run([RXE, "exec", "rxe-a", "--", f"mpirun.{mpi}", "-n", count,
                     guest.share / "allreduce"], timeout=1500).out
    assert sorted(out.splitlines()) == [f"rank {rank} on {node} with {node} has 0 wrong"
                                        for rank, node in enumerate(nodes)], out
    for node in nodes:
        moved = [counter(guest, node, name) for name in ("sent_bytes", "rcvd_bytes")]
        guest.log(f"{node} has sent {moved[0]} bytes and received {moved[1]}")
        assert min(moved) >= 65536, (node, moved)


@pytest.mark.kernel("stock")
def test_partition(guest):
    """A connection stalls across it, is explained, and goes on when it is healed."""
    up(guest, 3)
    guest.write("/sys/module/rdma_rxe/parameters/retry_grace", -1)

    def reaches(node, other):
        return not guest.run(inside(node, "ping", "-c1", "-W2", other), check=False).status

    guest.start(inside("rxe-a", "rping", "-s", "-a", "192.0.2.1", "-V"))
    guest.wait_rdma_listening(stock_tools.RPING_PORT, "rxe-a")
    process = guest.start(["buggy", "messages_on_request", "rxe-b", "rxe-a"])
    process.wait_for("^connected")
    assert rxe(guest, "fault", "partition", "b", "rxe-c")["links"] == [
        {"fault": "partition", "nodes": ["rxe-b", "rxe-c"]}]
    assert reaches("rxe-b", "rxe-c") and not reaches("rxe-c", "rxe-a")
    process.send("\n")
    said, = wait_until(lambda: rxe(guest, "why")["qps"], "the QP to be stuck")
    assert said["cause"] == "injected" and "rxe fault partition" in said["sentence"], said
    assert guest.run([RXE, "fault"]).out == "partition rxe-b rxe-c\n"
    assert rxe(guest, "fault", "heal") == {"links": []}
    process.wait_for("^good=10")
    end(process)

    result = guest.run([RXE, "fault", "partition", "a", "--",
                        *inside("rxe-b", "ping", "-c1", "-W1", "rxe-a")], check=False)
    assert result.status == 1 and result.err == "rxe fault: partition rxe-a\n", result
    assert "ping-1" in guest.run(inside("rxe-b", "rping", "-c", "-a", "rxe-a", "-C2", "-Vv")).out
    assert "partition" not in guest.run("ip -n rxe-switch link").out
    refused(guest, ["fault", "partition", "a", "b", "c"], 1, "no node on the other side")


@pytest.mark.kernel("stock")
def test_shape(guest):
    """Only lower bounds are judged, which no load on the host can break."""
    up(guest, 3)

    def round_trip(other):
        return float(re.search(r"time=([\d.]+)", guest.run(
            inside("rxe-a", "ping", "-c1", other)).out)[1])

    def qdiscs():
        return sorted((each["dev"], each["kind"]) for namespace in ("rxe-switch", "rxe-b")
                      for each in json.loads(guest.run(f"tc -n {namespace} -j qdisc").out)
                      if each["kind"] != "noqueue")

    rxe(guest, "fault", "shape", "b", "--ms=150")
    assert round_trip("rxe-b") >= 300 and qdiscs() == 2 * [("rxe-b", "netem")]
    rxe(guest, "fault", "clear")
    assert not qdiscs()

    rxe(guest, "fault", "shape", "b", "--ms=1")
    assert rxe(guest, "fault", "shape", "b", "--rate=2 Mbit/s")["links"] == [
        {"fault": "shape", "nodes": ["rxe-b"], "ms": 1, "rate": 2000000}]
    pingpong = ["ibv_rc_pingpong", "-e", "-g1", "-n4", "-s65536", "-c"]
    server = guest.start(inside("rxe-b", *pingpong))
    guest.wait_listening(stock_tools.EXCHANGE_PORT, "rxe-b")
    out = guest.run(inside("rxe-a", *pingpong, "rxe-b")).out
    server.wait()
    # The two directions take turns, and each may begin with a burst of 10,000 bytes.
    assert float(re.search(r"([\d.]+) Mbit/sec", out)[1]) < 2.4, out
    rxe(guest, "fault", "heal", "b")
    assert not qdiscs()
    refused(guest, ["fault", "shape", "b"], 2, "--ms, --rate or both")
    refused(guest, ["fault", "shape", "b", "--rate=10mbps"], 2, "10kbit to 100gbit")
