# SPDX-License-Identifier: GPL-2.0-only
"""RTRS under RNBD and fio --verify: two paths, a bad network, and mainline's modules."""

import pytest

from harness import build_external, kernel_source, wait_until
from harness.build import built_modules

from ..rnbd.util import MAP_DEVICE, fio_command
from .block import (DISK, MIXED, ROLES_AND_MODES, map_disk, same_on_both_sides, serve, verifying,
                    with_peer)
from .util import CLIENT, Path, route


def test_two_paths(guest):
    """Each path in turn is cut, silenced, removed and added."""
    nets = [guest.switch(index=i) for i in (0, 1)]
    serve(guest)
    paths = map_disk(guest, route(nets[0]), route(nets[1]))

    with verifying(guest, paths[0]):
        for net, path, other in zip(nets, paths, reversed(paths)):
            for fail, mend in ((lambda: net.a.set_link(False), lambda: net.a.set_link(True)),
                               (lambda: net.netem("loss 100%"), lambda: net.netem(None))):
                fail()
                path.wait(connected=False)
                other.wait_for_traffic(100)
                mend()
                path.wait(connected=True)
                path.wait_for_traffic()
            path.pull("remove_path")
            other.wait_for_traffic(100)
            guest.write(f"{CLIENT}/s/add_path", path.name)
            path.wait_for_traffic()
    assert paths[0].numbers("stats/rdma")[5] > 0
    same_on_both_sides(guest, guest)


def test_server_reload(guest):
    """With a hold time, I/O on two paths outlasts a reload of the server's modules."""
    nets = [guest.wire(index=i) for i in (0, 1)]
    serve(guest)
    paths = map_disk(guest, route(nets[0]), route(nets[1]), options="hold_time=300")
    with verifying(guest, paths[0]):
        guest.unload("rnbd_server", "rtrs_server")
        for path in paths:
            path.wait(connected=False)
        guest.load("rtrs_server", "sess_queue_depth=32", "always_invalidate=N")
        guest.load("rnbd_server")
        for path in paths:
            path.wait_for_traffic(100)


def test_bad_network(guest):
    """Loss, reordering, duplication and corruption, without one reconnect."""
    net = guest.switch()
    serve(guest)
    path, = map_disk(guest, route(net))
    for seed, fault in enumerate(("loss 1%", "loss 5%", "delay 1ms reorder 25%", "duplicate 5%",
                                  "corrupt 2%",
                                  "delay 1ms loss 2% reorder 10% duplicate 2% corrupt 1%")):
        net.netem(fault)
        guest.run(fio_command(DISK, MIXED, "--size=2m",
                              f"--randseed={guest.seed + seed}"))
    net.netem(None)
    counters = net.a.counters()
    assert any(count for name, count in counters.items() if "retrans" in name), counters
    assert path.connected and path.numbers("stats/reconnects") == [0, 0]
    same_on_both_sides(guest, guest)


@pytest.mark.peer("mainline")
@pytest.mark.parametrize("case", ROLES_AND_MODES.values(), ids=ROLES_AND_MODES)
def test_mainline_peer(guest, peer, case):
    """As client and as server to mainline's stack."""
    with_peer(guest, peer, *case)


@pytest.mark.kernel("stock")
def test_under_mainline_rnbd(guest):
    """Mainline's RNBD, compiled against our headers, runs on our RTRS."""
    if not guest.kernel.release.startswith("6.12."):
        pytest.skip("mainline's RNBD is built from the 6.12 source, for 6.12 only")
    built = built_modules(build_external(
        guest.kernel, "mainline-rnbd", {".": kernel_source() / "drivers/block/rnbd"},
        "CONFIG_BLK_DEV_RNBD_CLIENT=m", "CONFIG_BLK_DEV_RNBD_SERVER=m"))
    net = guest.wire()
    guest.load("brd", "rd_nr=1", "rd_size=16384")
    for name in ("rnbd_server", "rnbd_client"):
        guest.insmod(built[name])
        assert not guest.exists(f"/sys/module/{name}/version")
    guest.check_origin("rtrs_server")
    guest.check_origin("rtrs_client")

    guest.write(MAP_DEVICE, f"sessname=s path={route(net)} device_path=/dev/ram0 nr_poll_queues=1")
    guest.run(fio_command(DISK, MIXED, "--size=4m", "--fsync=8"))
    state = "/sys/block/rnbd0/rnbd/state"
    for trigger, expected in (("disconnect", "closed\n"), ("reconnect", "open\n")):
        Path(guest, route(net)).pull(trigger)
        wait_until(lambda: guest.read(state) == expected, f"the device to be {expected}")
    same_on_both_sides(guest, guest)
    guest.write("/sys/block/rnbd0/rnbd/unmap_device", "normal")
    guest.unload("rnbd_client", "rnbd_server")


@pytest.mark.soak
def test_paused_peer(guest, peer):
    """A server that is paused for 20 s keeps its one path, and no I/O fails."""
    net = guest.connect(peer)
    serve(peer)
    path, = map_disk(guest, route(net))
    with verifying(guest, path):
        peer.pause()
        # The length of the outage is what is being tested.
        guest.run(["sleep", "20"])
        peer.resume()
        path.wait_for_traffic(100)
    assert path.numbers("stats/reconnects") == [0, 0]
