# SPDX-License-Identifier: GPL-2.0-only
"""rxe check raises no false alarm on other people's programs, and costs little."""
import re
from pathlib import Path

import pytest

from harness.host import host_run

from .checked import check, findings

# pair LISTENS SERVER CLIENT runs the two, each of which must succeed.
PRELUDE = """
tcp() { grep -q ' 0A ' /proc/net/tcp /proc/net/tcp6; }
cm() { rdma resource show cm_id | grep -q LISTEN; }
pair() {
    $2 & until $1; do kill -0 $!; sleep 0.1; done
    $3; wait $!
}
"""


def over_tcp(command):
    return f"pair tcp '{command}' '{command} '$ip"


PERFTEST = [f"ib_{name} -F -x 1 -n 200 {options}" for name, options in (
    ("send_bw", "-s 4096"), ("write_bw", "-s 4096 -b"), ("read_bw", "-s 4096"),
    ("atomic_bw", ""), ("send_bw", "-c UD -s 512"), ("write_bw", "-s 8192 -l 8 -Q 8 -q 2"),
    ("send_bw", "--use-srq -s 100"), ("send_lat", "-e -s 1000"), ("write_lat", "-s 1000"),
    ("read_lat", "-s 1000"), ("send_bw", "-b -e -s 2000"), ("atomic_lat", ""))]
EXAMPLES = [f"ibv_{name}_pingpong -g 1 -n 100 {options}" for name, options in (
    ("rc", "-c"), ("rc", "-e -N"), ("uc", "-e"), ("ud", "-s 512"), ("srq", "-e -q 4"))]
UCX = "env UCX_TLS=rc_verbs,ud_verbs UCX_IB_GID_INDEX=1"
FIO = "fio --name=a --ioengine=rdma --port=8998 --bs=16k --iodepth=8"
# Each line has two processes that open the device.
CLIENTS = {
    "perftest": [*map(over_tcp, PERFTEST),
                 'pair cm "ib_send_bw -F -R -n 200 -s 4096" "ib_send_bw -F -R -n 200 -s 4096 $ip"'],
    "rdma_core": list(map(over_tcp, EXAMPLES)),
    "librdmacm": [
        'pair cm "rping -s -a $ip -C 30 -V" "rping -c -a $ip -C 30 -V"',
        'pair cm "ucmatose -b $ip" "ucmatose -s $ip"',
        'pair cm "udaddy -b $ip" "udaddy -s $ip"',
        'pair cm "rdma_server -s $ip" "rdma_client -s $ip"',
        'pair cm "rstream -b $ip -T v -T b -I 2 -C 10 -S 70000" '
        '"rstream -s $ip -T v -T b -I 2 -C 10 -S 70000"'],
    "libfabric": [over_tcp(f"env FI_VERBS_GID_IDX=1 fi_pingpong -c -I 20 {options}") for options in
                  ("-p verbs -e msg -S 65536", "-p verbs -e dgram -S 512",
                   "-p verbs;ofi_rxm -e rdm -S 65536")],
    "fio": [f'pair cm "{FIO} --size={size} --rw=read" '
            f'"{FIO} --size={size} --rw=write --hostname=$ip --verb={verb}"'
            # fio's rnr_retry is 0, so it may send only as much as its server posts at first.
            for verb, size in (("write", "2m"), ("read", "2m"), ("send", "128k"))],
    "ucx": [over_tcp(f"{UCX} ucx_perftest -t {kind} -s 20000 -n 50 -w 2")
            for kind in ("tag_bw", "ucp_get")],
    "mpich": [f"{UCX} mpirun.mpich -n 2 $share/mpich"],
    "openmpi": [f"{UCX} mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 --mca pml ucx "
                "--mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any $share/openmpi"],
}


@pytest.mark.kernel("stock")
@pytest.mark.machine(parallel=True, memory=2048)
@pytest.mark.parametrize("name", list(CLIENTS))
def test_no_false_alarm(guest, name):
    net, lines = guest.host(), CLIENTS[name]
    if "mpi" in name:
        host_run(f"mpicc.{name}", "-O2", "-Wall", "-Werror", "-o", guest.share / name,
                 Path(__file__).parent / "extra/exchange.c")
    script = "\n".join([f"ip={net.a.ip} share={guest.share}", PRELUDE, *lines])
    result, report = check(guest, "--timeout=500", "--", "bash", "-exc", script)
    assert not result.status and not findings(report), result.err[-6000:]
    run, = report["runs"]
    assert run["worst_case"] and run["processes"] >= 2 * len(lines)
    assert net.counters()["rcvd_pkts"] > 100
    assert "mpi" not in name or result.out.count("has 0 wrong") == 2, result.out


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
@pytest.mark.on_request
def test_cost(guest):
    """Instructions for a message of 4 KiB. The guest's clock counts them, and waits count too."""
    net = guest.host()
    pairs = [f"ib_{name}_bw -F -x 1 -s 4096 -n 5000 --report_gbits -N"
             for name in ("write", "read", "send")]
    script = "\n".join([f"ip={net.a.ip}", PRELUDE, 'quiet() { "$@" >/dev/null; }',
                        *(f"pair tcp 'quiet {line}' '{line} '$ip" for line in pairs)])
    costs = {}
    for label, words in (("plain", None), ("library", ["--seed=0"]), ("worst case", [])):
        out = guest.run(script).out if words is None else \
            check(guest, *words, "--", "bash", "-ec", script)[0].out
        rates = re.findall(r"^ *4096 +5000 +\S+ +\S+\s+([\d.]+)", out, re.M)
        assert len(rates) == len(pairs), out
        costs[label] = [round(1000 / float(rate)) for rate in rates]
        guest.log(f"{label}: {costs[label]} instructions for a WRITE, a READ and a SEND")
    assert all(checked <= 2 * plain for label in costs
               for plain, checked in zip(costs["plain"], costs[label])), costs
