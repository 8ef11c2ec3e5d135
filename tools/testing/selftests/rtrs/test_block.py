# SPDX-License-Identifier: GPL-2.0-only
"""RTRS under RNBD and fio --verify: two paths, a bad network, and mainline's modules."""

import contextlib
import re
import signal

from harness import Skip, build_external, kernel_source, test, wait_until
from harness.build import built_modules

from ..rnbd.util import MAP_DEVICE, fio_command
from .util import CLIENT, KEY_MODES, SERVER, Path, route

DISK = "/dev/rnbd0"
MIXED = "--bsrange=512-256k"


def serve(guest, *parameters):
    guest.load("brd", "rd_nr=1", "rd_size=16384")
    guest.load("rtrs_server", "sess_queue_depth=32", *parameters)
    guest.load("rnbd_server")


def map_disk(guest, *routes, options=""):
    guest.load("rnbd_client")
    paths = " ".join(f"path={r}" for r in routes)
    guest.write(MAP_DEVICE, f"sessname=s {paths} device_path=/dev/ram0 {options}")
    guest.write(f"{CLIENT}/s/mpath_policy", "round-robin")
    wait_until(lambda: guest.exists(DISK), DISK)
    return [Path(guest, r) for r in routes]


@contextlib.contextmanager
def verifying(guest, path):
    """fio writes and compares throughout the block, and must see no error."""
    fio = guest.start(fio_command(DISK, "--bsrange=4k-64k", "--size=4m", "--verify_backlog=16",
                                  "--time_based", "--runtime=1h"))
    path.wait_for_traffic(100)
    yield
    assert fio.running, fio.err
    fio.kill(signal.SIGINT)
    result = fio.wait(check=False)
    assert "err= 0" in result.out and not result.err, result
    assert re.search("issued rwts: total=[1-9]", result.out), "nothing was read back"


def same_on_both_sides(client, server):
    def digest(guest, node):
        return guest.run(f"dd if={node} iflag=direct bs=1M count=4 | cksum").out

    assert digest(client, DISK) == digest(server, "/dev/ram0")


@test(cost=40)
def two_paths(guest):
    """Each path in turn is cut, silenced, removed and added."""
    nets = [guest.wire(index=i) for i in (0, 1)]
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


@test(cost=20)
def server_reload(guest):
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


@test(cost=30)
def bad_network(guest):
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


@test(peer="mainline", cost=20,
      cases={f"{role}-{name}": (role, mode) for role in ("client", "server")
             for name, mode in KEY_MODES.items()})
def mainline_peer(guest, peer, case):
    """Our stack as client and as server to mainline's, on two paths of which one is closed."""
    role, mode = case
    client, server = (guest, peer) if role == "client" else (peer, guest)
    nets = [client.connect(server, index=i) for i in (0, 1)]
    serve(server, mode)
    paths = map_disk(client, route(nets[0]), route(nets[1]))

    client.run(fio_command(DISK, MIXED, "--size=2m"))
    for path in paths:
        assert path.requests == Path(server, path.name, side=SERVER).requests > 0
        assert path.numbers("stats/reconnects") == [0, 0]
    with verifying(client, paths[0]):
        paths[0].pull("disconnect")
        paths[1].wait_for_traffic()
        wait_until(lambda: not Path(server, paths[0].name, side=SERVER).exists, "the path to go")
        paths[0].pull("reconnect")
        paths[0].wait_for_traffic()
    same_on_both_sides(client, server)
    client.write("/sys/block/rnbd0/rnbd/unmap_device", "force")
    wait_until(lambda: not server.listdir(SERVER), "the session to go")


@test(kernel="stock", cost=30)
def under_mainline_rnbd(guest):
    """Mainline's RNBD, compiled against our headers, runs on our RTRS."""
    if not guest.kernel.release.startswith("6.12."):
        raise Skip("mainline's RNBD is built from the 6.12 source, for 6.12 only")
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


@test(peer="ours", cost=40, soak=True)
def paused_peer(guest, peer):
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
