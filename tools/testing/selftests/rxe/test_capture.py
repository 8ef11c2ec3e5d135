# SPDX-License-Identifier: GPL-2.0-only
"""rxe capture, judged by tshark."""
import json

import pytest

from harness.host import host_run
from harness.topology import Capture

from ..lab.icrc import checked_opcodes
from .util import RXE, refused, rxe

SEND_FIRST, SEND_MIDDLE, SEND_LAST, ACKNOWLEDGE = 0, 1, 2, 17


def decoded(path):
    """Each frame's length, opcode and PSN."""
    out = host_run("tshark", "-Q", "-r", path, "-T", "fields", "-e", "frame.len", "-e",
                   "infiniband.bth.opcode", "-e", "infiniband.bth.psn", "-Y", "frame")
    return [tuple(map(int, line.split("\t"))) for line in out.splitlines() if "\t" in line]


def switches(guest):
    return {(device, name): guest.read(f"/sys/class/infiniband/{device}/{name}")
            for device in guest.listdir("/sys/class/infiniband")
            for name in ("shortcuts", "batching")}


def capture(guest, *command):
    before = switches(guest)
    result = guest.run([RXE, "--json", "capture", guest.share / "out.pcap", "--", *command])
    assert switches(guest) == before
    frames, report = decoded(guest.share / "out.pcap"), json.loads(result.err)
    assert report == {"packets": len(frames), "missed": 0, "status": 0}, report
    return frames


@pytest.mark.parametrize("topology", ["host", "wire"])
def test_each_packet_once(guest, topology):
    """Ten messages of three packets, within one device and between two."""
    net = getattr(guest, topology)()
    guest.write("/sys/class/infiniband/rxe0/batching", int(topology == "host"))
    frames = capture(guest, "buggy", "messages", net.a.dev, net.b.dev)
    requests = [frame[1:] for frame in frames if frame[1] != ACKNOWLEDGE]
    assert len(requests) == 30 + net.counters()["retransmitted_pkts"], frames
    assert list(dict.fromkeys(requests)) == [(index % 3, 100000 + index) for index in range(30)]
    assert len(frames) == net.counters()["sent_pkts"] and max(frames)[0] == 1082, frames
    assert checked_opcodes(Capture(guest.share / "out.pcap"), net.a) >= {SEND_FIRST, SEND_MIDDLE}


@pytest.mark.kernel("stock")
def test_batches_of_a_peer(guest):
    """A device that is not captured goes on sending batches, which are cut up in the file."""
    net = guest.wire()
    path = guest.share / "out.pcap"
    guest.run([RXE, "capture", "--device=rxe1", path, "--", "buggy", "messages", "rxe0", "rxe1"])
    assert net.b.counters()["rcvd_batches"]
    frames = decoded(path)
    assert {psn for _, opcode, psn in frames if opcode <= SEND_LAST} == set(range(100000, 100030))
    assert max(frames)[0] == 1082 and SEND_MIDDLE in checked_opcodes(Capture(path), net.a)


def test_namespaces_and_errors(guest):
    """Both ends of a pair, over IPv6; the command's status; and what is refused."""
    rxe(guest, "up", "--pair")
    pingpong = "ibv_rc_pingpong -e -g 0 -n 5 -d"
    frames = capture(guest, "sh", "-c", f"""ip netns exec rxe-a {pingpong} rxe-a &
        until ip netns exec rxe-b {pingpong} rxe-b 192.0.2.1 2>/dev/null; do :; done; wait""")
    assert len({frame[2] for frame in frames if frame[1] <= SEND_LAST}) == 2 * 5 * 4, frames

    before = switches(guest)
    result = guest.run([RXE, "capture", "a.pcap", "--", RXE, "capture", "b.pcap", "--", "true"],
                       check=False)
    assert result.status == 1 and "being captured already" in result.err, result
    refused(guest, ["capture", "none/c.pcap", "--", "touch", "ran"], 1, "cannot write none/c.pcap")
    refused(guest, ["capture", "c.pcap"], 2, "after --")
    assert guest.listdir("/run/work") == ["a.pcap"] and switches(guest) == before
    rxe(guest, "down")
