# SPDX-License-Identifier: GPL-2.0-only
"""Unmodified programs and middleware. Most of them spin, so these use the stock kernel."""
import re
import shutil

import pytest

from harness.host import prepare

from ..lab import stock_tools
from ..verbs.conformance import is_6_1
from . import qperf as qperf_cm
from .util import client_wire, compile_extra

QPERF_TESTS = ("rc_bw rc_bi_bw rc_lat rc_rdma_read_bw rc_rdma_read_lat rc_rdma_write_bw "
               "rc_rdma_write_lat rc_rdma_write_poll_lat rc_compare_swap_mr rc_fetch_add_mr "
               "ver_rc_compare_swap ver_rc_fetch_add")
QPERF_UNRELIABLE = "uc_bw uc_lat uc_rdma_write_bw uc_rdma_write_lat ud_bw ud_lat"


@pytest.mark.parametrize("operation", ["FETCH_AND_ADD", "CMP_AND_SWAP"])
def test_atomic_bw(guest, operation):
    """ib_atomic_bw."""
    net = guest.wire()
    common = ["ib_atomic_bw", "-F", "-n", "500", "-A", operation]
    server = guest.start([*common, "-d", net.a.dev, "-x", net.a.gid])
    guest.wait_listening(stock_tools.EXCHANGE_PORT)
    out = guest.run([*common, "-d", net.b.dev, "-x", net.b.gid, net.a.ip]).out
    server.wait()
    assert re.search(r"^ *8 +500 +\d", out, re.M), out
    assert net.b.counters()["sent_pkts"] >= 500


@pytest.mark.machine(parallel=True)
def test_qperf(guest):
    """qperf's RC tests, each to its end. They run by the clock, so their figures are not judged."""
    net = client_wire(guest)
    qperf_cm.serve(guest)
    for name in QPERF_TESTS.split():
        out = qperf_cm.start(guest, net.a.ip, name, 1).wait().out
        assert re.search(rf"^{name}:\n\s+\w+\s+=\s+\d", out, re.M), (name, out)
    assert net.a.counters()["rcvd_bytes"] > 65536 and net.b.counters()["rcvd_bytes"] > 65536


@pytest.mark.machine(parallel=True)
def test_qperf_unreliable(guest):
    """qperf's UC and UD tests. It has no GID option, and uses rdma_cm only for RC."""
    net = guest.wire()
    shim = compile_extra(guest, "add_gid", "-shared", "-fPIC")

    def qperf_at(end, peer):
        return ["env", f"LD_PRELOAD={shim}", f"GID_INDEX={end.gid}", f"PEER={peer.ip}", "qperf"]

    guest.start(qperf_at(net.a, net.b))
    guest.wait_listening(qperf_cm.PORT)
    out = guest.run([*qperf_at(net.b, net.a), net.a.ip, "-li", net.b.dev, "-ri", net.a.dev,
                     "-t", "1", "-to", "60", "-m", "1000", *QPERF_UNRELIABLE.split()]).out
    for name in QPERF_UNRELIABLE.split():
        assert re.search(rf"^{name}:\n\s+\w+\s+=\s+\d", out, re.M), (name, out)
    assert net.a.counters()["rdma_recvs"] and net.b.counters()["rdma_recvs"]


def test_new_rdma_core(guest):
    """Prefetch, ATOMIC WRITE and FLUSH with rdma-core 65."""
    if not shutil.which("micromamba"):
        pytest.skip("rdma-core 65 comes from conda-forge, and micromamba is not installed")
    if is_6_1(guest):
        pytest.skip("this kernel's RDMA core has no FLUSH")
    root, net = prepare("rdma-core") / "root", guest.wire()
    program = compile_extra(guest, "new_verbs", f"-I{root}/include", f"-L{root}/lib",
                            f"-Wl,-rpath,{root}/lib", "-libverbs")
    assert "all three work" in guest.run([program, net.a.gid]).out


@pytest.mark.machine(parallel=True)
def test_mckey(guest):
    """Datagrams reach a member across the wire. On RoCEv2, rdma_cm joins only IPv4 groups."""
    net = guest.wire()
    group = "239.1.2.3"
    member = guest.start(f"exec stdbuf -oL mckey -m {group} -b {net.a.ip} -C 20 -S 200")
    member.wait_for("receiving data transfers")
    before = net.b.tx_packets()
    guest.run(f"mckey -s -m {group} -b {net.b.ip} -C 20 -S 200")
    assert "data transfers complete" in member.wait().out
    assert net.b.tx_packets() > before and net.a.counters()["rcvd_pkts"] >= 20


@pytest.mark.machine(parallel=True)
def test_rstream(guest):
    """rsockets, with the data verified."""
    net = guest.wire()
    options = "-T v -T b -I 2 -C 10 -S 70000"
    server = guest.start(f"exec rstream -b {net.a.ip} {options}")
    guest.wait_rdma_listening(7471)
    out = guest.run(f"rstream -s {net.a.ip} -b {net.b.ip} {options}").out
    server.wait()
    assert re.search(r"^custom +68k +10 +2 ", out, re.M), out


@pytest.mark.machine(parallel=True)
@pytest.mark.parametrize("endpoint", ["msg", "dgram", "rdm"])
def test_fi_pingpong(guest, endpoint):
    """libfabric's verbs provider, with the data verified."""
    net = client_wire(guest)
    size = 512 if endpoint == "dgram" else 65536
    provider = "verbs;ofi_rxm" if endpoint == "rdm" else "verbs"

    def command(end):
        domain = f"{end.dev}-dgram" if endpoint == "dgram" else end.dev
        return ["env", f"FI_VERBS_GID_IDX={end.gid}", "fi_pingpong", "-p", provider, "-e", endpoint,
                "-d", domain, "-c", "-I", "10", "-S", size]

    server = guest.start(command(net.a))
    guest.wait_listening(47592)
    out = guest.run(command(net.b) + [net.a.ip]).out
    server.wait()
    assert re.search(r"^\w+ +10 +=10 ", out, re.M), out
    assert net.b.counters()["sent_pkts"] >= 10


@pytest.mark.machine(parallel=True)
@pytest.mark.parametrize("kind", ["tag_bw", "ucp_get"])
def test_ucx_perftest(guest, kind):
    """UCX with nothing but the verbs transports, on an IPv4 GID."""
    net = guest.wire()

    def command(end):
        return ["env", "UCX_TLS=rc_verbs,ud_verbs", f"UCX_NET_DEVICES={end.dev}:1",
                f"UCX_IB_GID_INDEX={end.gid}", "ucx_perftest", "-t", kind, "-s", "20000",
                "-n", "50", "-w", "2"]

    server = guest.start(command(net.a))
    guest.wait_listening(13337)
    out = guest.run(command(net.b) + [net.a.ip]).out
    server.wait()
    assert re.search(r"^Final: +50 ", out, re.M), out
    assert net.a.counters()["sent_pkts"] + net.b.counters()["sent_pkts"] > 1000
