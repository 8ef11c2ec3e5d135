# SPDX-License-Identifier: GPL-2.0-only
"""rnbdctl health and rnbdctl metrics, and the counters behind them."""
import errno
import re

import pytest

from harness import wait_until
from harness.host import suite_version

from . import wire
from .table import CONFIG, Export, Tool
from .test_bad_client import RawClient
from .test_bad_server import MockServer
from .util import SERVER_DEVICES, SPY, Disk, Rig

FILE = ("[export a]\ndevice = /dev/ram0\nclients = 0.0.0.0/0=rw\n"
        "[map a]\npaths = 192.0.2.1@192.0.2.2, 198.51.100.1@198.51.100.2\nsession = s\n")


@pytest.mark.kernel("stock")
def test_health(guest):
    """Each level, with its reason in one line."""
    rig, tool = Rig(guest), Tool(guest)
    guest.wire(index=1)

    def expect(status: int, start: str) -> None:
        result = guest.run(tool.argv("health"), check=False)
        assert result.status == status and not result.err, result
        assert result.out.startswith(start) and result.out.count("\n") == 1, result

    tool.write(FILE)
    expect(2, "failed: a: this export is only in the file; run: rnbdctl apply (and 1 more")
    tool("apply")
    expect(0, "well: exports: 1, mappings: 1")
    rig.disconnect()
    expect(1, "degraded: a: path 192.0.2.1@192.0.2.2 is down")
    guest.write("/sys/class/rtrs-client/s/paths/ip:198.51.100.1@ip:198.51.100.2/disconnect", 1)
    expect(2, "failed: a: I/O is held")
    rig.reconnect()
    disk = Disk(guest, "rnbd0")
    disk.wait_state("open")
    guest.write("/sys/class/rtrs-client/s/paths/ip:198.51.100.1@ip:198.51.100.2/reconnect", 1)
    guest.write(CONFIG, "wrong")
    expect(1, f"degraded: {CONFIG}:1: ")
    guest.write(f"{SERVER_DEVICES}/ram0/sessions/s/force_close", 1)
    assert disk.do("write") == errno.EIO
    disk.wait("closed_reason", "fenced")
    expect(2, "failed: a: I/O fails: the server has fenced this client")


def samples(page: str) -> dict[str, float]:
    return {name: float(value) for name, value in re.findall(r"(?m)^rnbd_(\S+) (\S+)$", page)}


@pytest.mark.kernel("stock")
def test_metrics(guest):
    """promtool accepts them, node_exporter serves them, and they count what was done."""
    rig, tool = Rig(guest, net=guest.switch()), Tool(guest)
    for index, name in enumerate("abc"):
        Export(guest, name, f"/dev/ram{index}", "192.0.2.1 rw")
    disk = rig.map("a", "alias=a")
    fenced = rig.map("b", "alias=b", session='"odd\\{é}')
    rig.map("c", "alias=c", "hold_time=3600", session="away")
    rig.disconnect("away")
    guest.run(f"dd if=/dev/zero of={disk.node} bs=8k count=5 oflag=direct conv=fsync")
    guest.run(["blockdev", "--setro", "/dev/ram1"])
    guest.defer(["blockdev", "--setrw", "/dev/ram1"])
    assert fenced.do("write") == errno.EIO

    guest.run("mkdir textfiles")
    tool("metrics", "--output", "textfiles/rnbd.prom")
    page = guest.read("/run/work/textfiles/rnbd.prom")
    guest.run("promtool check metrics <textfiles/rnbd.prom")
    found, odd = samples(page), "%22odd%5C%7B%C3%A9%7D"
    for side, labels in (("client", 'mapping="a"'), ("server", 'export="a",client="s"')):
        writes = f'{labels},op="write"'
        assert found[f"{side}_requests_total{{{writes}}}"] == 5
        assert found[f"{side}_bytes_total{{{writes}}}"] == 5 * 8192
        assert found[f'{side}_requests_total{{{labels},op="flush"}}'] >= 1
        # The sum lies between what the ends of the buckets allow.
        name = f"{side}_request_duration_seconds"
        buckets = re.findall(rf'{name}_bucket{{{writes},le="(.*)"}} (\d+)', page)
        ends = [next(float(end) for end, count in buckets if int(count) > n) for n in range(5)]
        least = sum(end / 2 for end in ends if end > 16e-6)
        assert least <= found[f"{name}_sum{{{writes}}}"] <= sum(ends), buckets
    for name, value in {
            'client_errors_total{mapping="b",op="write"}': 1, "health{}": 2,
            f'server_errors_total{{export="b",client="{odd}",op="write"}}': 1,
            'client_held{mapping="c"}': 1, 'client_held{mapping="a"}': 0,
            'client_path_up{session="away",source="192.0.2.1",destination="192.0.2.2"}': 0,
            'client_path_up{session="s",source="192.0.2.1",destination="192.0.2.2"}': 1,
            'client_fenced{mapping="a"}': 0, 'server_export_up{export="a"}': 1}.items():
        assert found[name] == value, name

    guest.start(["prometheus-node-exporter", "--collector.disable-defaults", "--collector.textfile",
                 "--collector.textfile.directory=textfiles", "--web.listen-address=:9100"])
    guest.wait_listening(9100)
    served = guest.run("busybox wget -Y off -qO- http://127.0.0.1:9100/metrics").out
    assert "node_textfile_scrape_error 0" in served and len(samples(served)) == len(found)

    guest.write(f"{SERVER_DEVICES}/ram0/sessions/s/force_close", 1)
    assert disk.do("write") == errno.EIO
    disk.wait("closed_reason", "fenced")
    assert samples(tool.text("metrics"))['client_fenced{mapping="a"}'] == 1


@pytest.mark.kernel("stock")
def test_recent_latency(guest):
    """A slow request shows in the status, and is forgotten. The status has both versions."""
    rig, tool = Rig(guest), Tool(guest)
    disk = rig.map(rig.spy())
    writer = rig.stall_spy(disk)
    handle = f"{SERVER_DEVICES}/spy/sessions/s"
    wait_until(lambda: guest.read(f"{handle}/state") == "stuck\n", "a second to pass")
    guest.write(f"{SPY}/stall", 0)
    writer.wait()
    assert min(int(disk.get("recent_latency")), int(guest.read(f"{handle}/recent_latency"))) > 1e8
    disk.wait("recent_latency", 0)
    # The server also counts the flush that an idle client sends by itself.
    wait_until(lambda: not re.search(r"^flush 0 0 0 ", guest.read(f"{handle}/stats"), re.M),
               "the idle client's flush")
    wait_until(lambda: guest.read(f"{handle}/recent_latency") == "0\n", "the server to forget")
    text, version = tool.text("status"), re.escape(suite_version())
    assert re.search(rf"rnbd0 .* open +- +0 +0 +s +{version}\n", text), text
    assert re.search(rf"192.0.2.1 +- +{version}\n", text) and "This host runs rnbd_server" in text


def test_odd_versions(guest):
    """What a peer gives as its version is shown only if it is a plain word."""
    server = MockServer(guest)
    client = RawClient(server.rig)
    client.open(b"/dev/ram0")
    for text, shown in ((b"9.1-rc2", "9.1-rc2"), (b"x" * 24, ""), (b"1\n2", ""), (b"", "")):
        assert client.send(wire.READ, wire.sess_info(release=text), 36) == 0
        assert guest.read(f"{SERVER_DEVICES}/ram0/sessions/raw/client_version") == f"{shown}\n"
        server.set(wire.SESS_INFO, "reply", wire.sess_info(kind=1, release=text))
        disk = server.map()
        assert disk.get("server_version") == shown
        disk.unmap()
