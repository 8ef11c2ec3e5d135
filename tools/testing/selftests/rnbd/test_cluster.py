# SPDX-License-Identifier: GPL-2.0-only
"""The manual's cluster: Pacemaker moves a file system between two nodes, with fence_rnbd."""
import re
import textwrap

from harness import TOP, wait_until

from .power import FileServer, Machine, boot
from .site import commands, site, type_in
from .table import RNBDCTL

PAGE = "admin-guide/blockdev/reservations.rst"
NODES = {"alice": 2, "bob": 3}
# An emulated node can be slow to answer.
COROSYNC = """
totem {
  version: 2
  cluster_name: test
  token: 10000
}
quorum {
  provider: corosync_votequorum
  two_node: 1
}
logging {
  to_stderr: yes
  to_syslog: no
}
nodelist {
""" + "".join(f"node {{\nname: {name}\nnodeid: {number}\nring0_addr: 192.0.2.{number}\n}}\n"
              for name, number in NODES.items()) + "}\n"
AGENT = TOP / "scripts/fence_rnbd"
# Pacemaker allows five seconds for the metadata, in which an emulated Python may not start.
WRAPPER = f"""#!/bin/sh
options=$(cat)
case $options in *action=metadata*) exec cat /run/metadata ;; esac
echo "$options" | {AGENT}
"""
WRITER = """for ((count = 1; ; count++)); do
                echo $count >/mnt/shared/$count; sync /mnt/shared/$count; echo $count
            done"""


class Node(Machine):
    def power_on(self, name: str) -> None:
        """It has no udev, so the disk's link is made here."""
        self.guest = boot(self._cable, NODES[name], self._log, self.origin)
        self.guest.load("rnbd_client")
        self.guest.write("/etc/corosync/corosync.conf", COROSYNC)
        self.guest.write("/usr/sbin/fence_rnbd", WRAPPER)
        self.guest.run(f"""hostname {name}; modprobe ext4; mkdir -p /dev/disk/by-path /mnt/shared
                           ln -s /dev/rnbd0 /dev/disk/by-path/rnbd-shared
                           ln -s {RNBDCTL} /usr/sbin; {AGENT} -o metadata >/run/metadata
                           chmod 755 /usr/sbin/fence_rnbd""")

    def join(self) -> None:
        self.guest.start("corosync -f").wait_for("Completed service synchronization")
        self.guest.start("pacemakerd -f & tail -F /var/log/pacemaker/pacemaker.log 2>/dev/null | "
                         "grep --line-buffered -E '(notice|warning|error|crit):'")

    def has_mounted(self) -> bool:
        return " /mnt/shared " in self.guest.read("/proc/mounts")


def test_failover(log):
    """The node that has it freezes. The other gets every synced file, and keeps it out."""
    text = (TOP / "Documentation" / PAGE).read_text()
    resources = textwrap.dedent(re.search(r"  <resources>.*</resources>", text, re.S)[0])
    with site(log, 3) as lan:
        server = lan.add(FileServer(lan.directory, lan.cables[1], log, side=1))
        server.power_on()
        nodes = {}
        for name, number in NODES.items():
            nodes[name] = lan.add(Node(lan.directory, lan.cables[number],
                                       lambda line, name=name: log(f"{name}: {line}"), "ours"))
            nodes[name].power_on(name)
        hosts = {"server": [server], "nodes": nodes.values(), "alice": [nodes["alice"]]}
        *preparation, (_, load, _) = commands(PAGE, "A file system that fails over")
        for prompt, command, shown in preparation:
            for host in hosts[prompt]:
                type_in(host.guest, command, shown)

        for node in nodes.values():
            node.join()
        alice = nodes["alice"].guest
        wait_until(lambda: "Online: [ alice bob ]" in alice.run("sleep 3; crm_mon -1", False).out,
                   "the cluster to form", 300)
        alice.write("/run/work/resources.xml", resources)
        alice.run(load)
        first = wait_until(lambda: next(filter(Node.has_mounted, nodes.values()), None),
                           "a node to mount it", 200)
        second, = (node for node in nodes.values() if node is not first)
        wait_until(lambda: len(second.guest.read("/sys/block/rnbd0/rnbd/reservation")
                               .splitlines()[-1].split()) == 3, "both nodes to have a key")
        writer = first.guest.start(WRITER)
        writer.wait_for("^5$")
        first.guest.pause()

        wait_until(second.has_mounted, "the other node to mount it", 200)
        assert len(second.guest.read("/sys/block/rnbd0/rnbd/reservation").split()) == 8
        # Alone, it cannot rejoin the cluster and be given its key again.
        second.guest.run("nft 'add table ip t; add chain ip t c { type filter hook input "
                         "priority 0; }; add rule ip t c udp dport 5405 drop'")
        first.guest.resume()
        assert writer.wait(check=False).status, "the fenced node's writes must fail"
        for count in writer.out.split():
            assert second.guest.read(f"/mnt/shared/{count}") == f"{count}\n"
        second.guest.run("echo later >/mnt/shared/later; sync /mnt/shared/later")
