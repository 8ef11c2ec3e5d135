# SPDX-License-Identifier: GPL-2.0-only
"""The steps of "make demo". Each step is checked, so tests also run them on other kernels."""
import re
from typing import Callable

from .errors import Failure
from .guest import Guest
from .host import suite_version
from .topology import Net

EXCHANGE_PORT = 18515


class Tour:
    def __init__(self, guest: Guest, say: Callable[[str], None]) -> None:
        self._guest = guest
        self._say = say

    def _title(self, title: str) -> None:
        self._say(f"\n== {title}")

    def _show(self, command: str, expect: str = "", fails: bool = False) -> None:
        """Run a command, and show the lines of its output that match expect."""
        self._say(f"# {command}")
        result = self._guest.run(command, check=not fails)
        output = result.out + result.err
        lines = [line for line in output.splitlines() if re.search(expect, line)]
        if (expect and not lines) or bool(result.status) != fails:
            raise Failure(f"status {result.status}, and expected /{expect}/ in:\n{output}")
        for line in lines:
            self._say(line.rstrip())

    def _pair(self, net: Net, command: str, expect: str) -> None:
        server = self._guest.start(command.format(end=net.a))
        self._say(f"# {server.command} &")
        self._guest.wait_listening(EXCHANGE_PORT)
        self._show(f"{command.format(end=net.b)} {net.a.ip}", expect)
        server.wait()

    def link(self) -> Net:
        self._title("Two RDMA devices on the ends of a veth pair")
        net = self._guest.wire(rdma=False)
        for end in (net.a, net.b):
            self._show(f"rdma link add {end.dev} type rxe netdev {end.netdev}")
            end.find_gids()
        self._show("rdma link", "state ACTIVE")
        self._show("uname -r", ".")
        self._show("cat /sys/module/rdma_rxe/version", re.escape(suite_version()))
        return net

    def pingpong(self, net: Net) -> None:
        self._title("Stock verbs tools (the speeds are an emulator's)")
        self._pair(net, "ibv_rc_pingpong -d {end.dev} -g {end.gid} -c -e -n 200",
                   "(bytes|iters) in")

    def bandwidth(self, net: Net) -> None:
        self._pair(net, "ib_write_bw -d {end.dev} -x {end.gid} -F -n 200", r"#bytes|^ 65536 +200 ")

    def block(self, net: Net) -> None:
        self._title("A block device over RNBD, RTRS and rdma_rxe")
        for name in ("rnbd_server", "rnbd_client"):
            self._guest.load(name)
        self._show("truncate -s 64M disk && losetup /dev/loop0 disk")
        self._guest.defer("losetup -d /dev/loop0")
        self._show(f"echo sessname=demo path=ip:{net.b.ip},ip:{net.a.ip} device_path=/dev/loop0 "
                   ">/sys/class/rnbd-client/ctl/map_device")
        self._show("fio --name=demo --filename=/dev/rnbd0 --size=16M --direct=1 --ioengine=libaio "
                   "--iodepth=8 --rw=randwrite --bsrange=4k-256k --verify=crc32c",
                   "err= 0|READ:|WRITE:")
        self._show("cmp /dev/rnbd0 /dev/loop0 && echo identical", "identical")
        self._show("echo normal >/sys/block/rnbd0/rnbd/unmap_device")

    def failure(self, net: Net) -> None:
        self._title("A failing verb explains itself")
        self._show("echo 'module rdma_rxe +p' >/proc/dynamic_debug/control")
        self._show(f"ibv_rc_pingpong -d {net.a.dev} -g {net.a.gid} -r 10000000", "CQ", fails=True)
        self._guest.wait_dmesg(f"{net.a.dev}: .*create_cq failed: -EINVAL")
        self._show("dmesg", "create_cq|10000001")

    def run(self) -> None:
        self._guest.load("loop")
        net = self.link()
        self.pingpong(net)
        self.bandwidth(net)
        self.block(net)
        self.failure(net)
