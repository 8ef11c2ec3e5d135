# SPDX-License-Identifier: GPL-2.0-only
"""Hosts that are network namespaces of one guest."""
import ipaddress
import re
from dataclasses import dataclass
from typing import Optional

from harness import wait_until
from harness.guest import Guest
from harness.process import Process

RPING_PORT = 7174


@dataclass
class Host:
    guest: Guest
    netns: Optional[str]
    dev: str
    ip: str

    def command(self, script: str) -> list[str]:
        """Each exec is slow under emulation, so only a script gets a shell."""
        words = ["sh", "-ec", script] if re.search(r"[;*\n]", script) else script.split()
        return ["nsenter", f"--net=/run/netns/{self.netns}", *words] if self.netns else words

    def run(self, script: str, check: bool = True):
        return self.guest.run(self.command(script), check=check)

    def start(self, script: str) -> Process:
        return self.guest.start(self.command(script))

    def ip_batch(self, script: str) -> None:
        """Commands for ip, with semicolons between them."""
        self.guest.write("/run/work/batch", script.replace(";", "\n") + "\n")
        self.guest.run(["ip", "-n", self.netns, "-batch", "batch"])

    def add_link(self, netdev: str) -> None:
        self.run(f"rdma link add {self.dev} type rxe netdev {netdev}")
        self.guest.check_origin("rdma_rxe")

    def port_file(self, name: str) -> str:
        """In shared mode only, as the initial namespace must see the device."""
        return f"/sys/class/infiniband/{self.dev}/ports/1/{name}"

    def counter(self, name: str) -> int:
        return int(self.guest.read(self.port_file(f"hw_counters/{name}")))

    def has_gid(self) -> bool:
        wanted = ipaddress.IPv6Address(f"::ffff:{self.ip}")
        table = self.port_file("gids")
        return any(ipaddress.IPv6Address(self.guest.read(f"{table}/{index}").strip()) == wanted
                   for index in range(8) if self.guest.exists(f"{table}/{index}"))

    def wait_gid(self) -> None:
        wait_until(self.has_gid, f"the GID of {self.ip}")

    def wait_port(self, state: str) -> None:
        wait_until(lambda: state in self.guest.read(self.port_file("state")),
                   f"{self.dev} to be {state}")

    def packets(self, netdev: str) -> int:
        """How many it has sent."""
        return int(re.search(rf" {netdev}:(.*)", self.run("cat /proc/net/dev").out)[1].split()[9])


def namespaces(guest: Guest, script: str = "", names: str = "ab") -> tuple[Host, Host]:
    """Namespaces a and b, joined by a veth pair whose ends are va and vb.

    Each runs the script through ip, with its own {veth} and {address}.
    """
    a, b = names
    guest.write("/run/work/batch", f"netns add {a}\nnetns add {b}\n"
                f"link add v{a} netns {a} type veth peer name v{b} netns {b}\n")
    guest.run(["ip", "-batch", "batch"])
    hosts = Host(guest, a, f"rxe{a}", "192.0.2.1"), Host(guest, b, f"rxe{b}", "192.0.2.2")
    for host in hosts:
        host.ip_batch(f"link set lo up; link set {{veth}} up; {script}".format(
            veth=f"v{host.netns}", address=f"{host.ip}/24"))
    return hosts


def containers(guest: Guest, names: str = "ab") -> tuple[Host, Host]:
    """Each namespace has an address and a device on its end of the pair."""
    hosts = namespaces(guest, "address add {address} dev {veth}", names)
    for host in hosts:
        host.add_link(f"v{host.netns}")
        host.wait_gid()
    return hosts


def start_rping(server: Host, client: Host, options: str) -> tuple[Process, Process]:
    # On veth, ARP is answered before the RDMA core starts to wait for it.
    wait_until(lambda: not client.run(f"ping -c1 -W1 {server.ip}", check=False).status,
               f"{server.ip} to answer")
    listener = server.start(f"rping -s -a {server.ip} -V {options}")
    server.guest.wait_rdma_listening(RPING_PORT, server.netns)
    return listener, client.start(f"rping -c -a {server.ip} -V {options}")


def rping(server: Host, client: Host, size: int = 20000) -> None:
    """SEND, READ and WRITE over rdma_cm; -V compares the data."""
    listener, caller = start_rping(server, client, f"-C 5 -S {size} -v")
    assert caller.wait().out.count("ping data: rdma-ping-") == 5, caller.out[-300:]
    listener.wait()


def start_traffic(server: Host, client: Host) -> tuple[Process, Process]:
    """rping without end; returns once it is under way."""
    before = client.counter("sent_pkts")
    processes = start_rping(server, client, "-S 60000")
    wait_until(lambda: client.counter("sent_pkts") > before + 300, "traffic")
    return processes


def roce_sockets(host: Host) -> int:
    return host.run("cat /proc/net/udp /proc/net/udp6").out.count(":12B7 ")
