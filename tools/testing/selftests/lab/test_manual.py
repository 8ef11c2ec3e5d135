# SPDX-License-Identifier: GPL-2.0-only
"""The manual's commands, typed as they stand."""
import re
import shlex

from harness import TOP, test, wait_until

from .stock_tools import RPING_PORT

COMMAND = re.compile(r"^  (server|client)# (.*)\n((?:  (?!server#|client#).*\n)*)", re.M)


@test(peer="ours")
def two_hosts(guest, peer):
    """Each command of the page works, and prints what the page shows."""
    guest.connect(peer, rdma=False)
    hosts = {"server": guest, "client": peer}
    guest.load("loop")
    guest.defer(["rm", "-r", "/srv/rnbd", "/srv/data.img"])
    steps = COMMAND.findall((TOP / "Documentation/admin-guide/two-hosts.rst").read_text())
    assert any("map_device" in command for _, command, _ in steps)
    for name, command, shown in steps:
        host = hosts[name]
        if command.startswith("modprobe "):
            # The guest has our modules, but not installed; test_install.py covers that.
            host.load(*command.split()[1:])
        elif command.endswith("&"):
            host.start(command[:-1])
            host.wait_rdma_listening(RPING_PORT)
        else:
            assert " ".join(shown.split()) in " ".join(host.run(command).out.split()), command


@test(peer="ours")
def after_a_reboot(guest, peer):
    """The udev rule adds the link, and the unit's command maps the device."""
    page = (TOP / "Documentation/admin-guide/installing.rst").read_text()
    net = guest.connect(peer, rdma=False)
    net.a.add_link()
    guest.load("loop")
    guest.run("truncate -s 1M image; losetup /dev/loop0 image")
    guest.defer("losetup -d /dev/loop0")
    guest.load("rnbd_server")

    # Only the page's rule, as Debian's own would rename things.
    peer.write("/run/work/90-rxe.rules", re.search(r"^  (ACTION==.*\n)", page, re.M)[1])
    peer.start(["unshare", "--mount", "sh", "-c", "mount --bind /run/work /lib/udev/rules.d; "
                "exec /lib/systemd/systemd-udevd"])
    wait_until(lambda: not peer.run(["udevadm", "control", "--ping"], check=False).status, "udevd")
    peer.write("/sys/class/net/eth0/uevent", "add")
    wait_until(lambda: peer.exists("/sys/class/infiniband/rxe0/ports/1/gids/0"), "the link")
    peer.run(["udevadm", "settle"])
    peer.load("rnbd_client")
    peer.run(shlex.split(re.search(r"^  ExecStart=(.*)", page, re.M)[1].replace("%H", "client1")))
    assert peer.read("/sys/block/rnbd0/size") == "2048\n"


@test(peer="ours")
def benchmark_between_hosts(guest, peer):
    """The benchmark's form for real hosts gives a figure for RDMA and for TCP."""
    net = guest.connect(peer)
    guest.start(["rdma-load", "serve", net.a.ip]).wait_for("serving")
    out = peer.run([TOP / "tools/testing/benchmark", "--between", net.b.ip, net.a.ip,
                    "--set", "ms=100", "write-4k", "ping-64"]).out
    for case in ("write-4k", "ping-64"):
        assert re.search(rf"^{case}( +[\d.]+){{4}}$", out, re.M), out
