# SPDX-License-Identifier: GPL-2.0-only
"""rxe secure, with Debian's strongSwan in each of two guests."""
import json
import re
import signal

import pytest

from harness import TOP, wait_until

from ..consumers.test_kernel import NFS_RDMA_PORT, NFSD, NQN, export_directory, serve_nvme
from ..lab.small_system import SmallSystem
from ..lab.stock_tools import pingpong, rping
from ..rnbd.table import Tool
from ..rnbd.test_exports import serve_peer
from ..rnbd.util import Disk, fio_command

RXE = TOP / "scripts/rxe"
SECRET = "a secret of sufficient length"
MARK = "plaintext-on-the-wire"
PATTERN = ("--verify=pattern", f'--verify_pattern="{MARK}"')
ESP = 50


class Host:
    def __init__(self, end) -> None:
        self.guest, self.ip = end.guest, end.ip
        self.guest.run("modprobe -a xfrm_user esp4 esp6 aesni_intel gcm seqiv")
        self.guest.defer("ip xfrm policy flush; ip xfrm state flush; rm -rf /etc/rxe /etc/rnbd "
                         "/etc/{swanctl/*,strongswan.d}/rxe-secure.* /run/charon.*")
        self.start_daemon()

    def start_daemon(self) -> None:
        self.daemon = self.guest.start(["charon-systemd"])
        wait_until(lambda: self.guest.exists("/run/charon.vici") and not self.guest.run(
            "swanctl --load-all --noprompt", check=False).status, "strongSwan")

    def secure(self, *words, status: int = 0) -> str:
        result = self.guest.run([RXE, "secure", *words], check=False)
        assert result.status == status, result
        return result.out + result.err

    def share_secret(self, peer: str, *words, secret: str = SECRET, status: int = 0) -> str:
        self.guest.run(f"umask 077; echo {secret} >secret")
        return self.secure(peer, "--secret-file", "secret", *words, status=status)

    def outbound_spis(self) -> set[str]:
        return set(re.findall(rf"src {self.ip} .*\n\tproto esp spi (\w+)",
                              self.guest.run("ip xfrm state list nokeys").out))

    def refused(self) -> int:
        """How many packets its policies have dropped on their way in."""
        counters = dict(map(str.split, self.guest.read("/proc/net/xfrm_stat").splitlines()))
        return int(counters["XfrmInPolBlock"]) + int(counters["XfrmInTmplMismatch"])


def send_datagram(guest, address: str) -> int:
    return guest.run(f"echo {MARK} >/dev/udp/{address}/4791", check=False).status


def check_capture(capture, least: int) -> None:
    """The capture holds that many bytes of ESP, and no RoCE."""
    assert MARK.encode() not in capture.path.read_bytes()
    frames = capture.packets()
    assert not [frame for frame in frames if "UDP" in frame and frame["UDP"].dport == 4791]
    encrypted = [frame for frame in frames if "IP" in frame and frame["IP"].proto == ESP]
    assert sum(map(len, encrypted)) >= least


@pytest.mark.kernel("stock")
def test_rnbd(guest, peer):
    """A disk that requires it gets it, shows it, and goes through new keys under load."""
    net = serve_peer(guest, peer)
    server, client = Host(net.a), Host(net.b)
    ours, theirs = Tool(guest), Tool(peer)
    export = ("export", "a", "/dev/ram0", "--client", f"{client.ip}=rw", "--encryption", "required")
    ours.fails(*export, saying="export a requires encryption, but", hint="rxe secure")
    assert "has not named this host" in server.share_secret(client.ip)
    assert client.share_secret(server.ip) == f"{server.ip}: encrypted\n"
    ours(*export)
    with net.capture() as capture:
        theirs("map", "a", server.ip, "--encryption", "required")
        disk = Disk(peer, "rnbd0")
        peer.run(fio_command(disk.node, "--size=256k", *PATTERN))
    check_capture(capture, 2 * 256 * 1024)
    assert MARK in guest.read("/dev/ram0")

    load = peer.start(fio_command(disk.node, "--size=1M", "--time_based", "--runtime=1h",
                                  "--verify_backlog=32", "--rate_iops=100"))
    name = f"rxe-{server.ip.replace('.', '_')}_32"
    for what in (f"--child {name}-out", f"--ike {name}", f"--child {name}-in"):
        spis, done = client.outbound_spis(), peer.read(f"{disk.dir}/stat").split()[4]
        peer.run(f"swanctl --rekey {what}")
        wait_until(lambda: "ike" in what or client.outbound_spis() - spis, "new keys")
        wait_until(lambda: int(peer.read(f"{disk.dir}/stat").split()[4]) > int(done) + 100, "I/O")
    load.kill(signal.SIGINT)
    assert "err= 0" in load.wait(check=False).out
    status = theirs("status")
    assert status["ipsec"]["peers"] == {server.ip: "encrypted"}
    assert not status["mappings"][0]["io_errors"] + status["mappings"][0]["paths"][0]["reconnects"]

    # Nothing can switch it off behind the export's back without being reported.
    guest.run("mkdir -p /etc/rnbd; cp rnbd.conf /etc/rnbd")
    assert "export a requires encryption" in server.secure("--off", status=1)
    guest.run("ip xfrm policy flush")
    health = guest.run(ours.argv("health"), check=False)
    assert health.status == 2 and "requires encryption" in health.out, health


@pytest.mark.kernel("stock")
def test_never_in_the_clear(guest, peer):
    """Not with a wrong key, a dead daemon or another address, and each says why."""
    net = serve_peer(guest, peer)
    server, client, tool = Host(net.a), Host(net.b), Tool(peer)
    server.share_secret(client.ip)
    with net.capture() as capture:
        assert "has another secret" in client.share_secret(server.ip, secret=f"not {SECRET}",
                                                           status=1)
        tool.fails("map", "a", server.ip, saying="has another secret")
        tool.fails("map", "a", "192.0.2.9", saying="is not a peer")
        send_datagram(peer, server.ip)
        assert send_datagram(peer, net.a.ip6)

        client.daemon.kill(signal.SIGTERM)
        client.daemon.wait(check=False)
        assert send_datagram(peer, server.ip)
        assert "strongSwan is not running" in tool.text("status")
        report = json.loads(peer.run([TOP / "scripts/rxe-doctor", "--json"], check=False).out)
        assert any(finding["status"] == "problem" and "strongSwan" in finding["message"]
                   for finding in report["findings"]), report
    check_capture(capture, 0)

    assert client.secure("--off") == "RoCE is not encrypted.\n"
    received = net.a.counters()
    for running in (True, False):
        if not running:
            server.daemon.kill(signal.SIGTERM)
            server.daemon.wait(check=False)
        before = server.refused()
        assert not send_datagram(peer, server.ip) and not send_datagram(peer, net.a.ip6)
        wait_until(lambda: server.refused() >= before + 2, "both to be dropped")
    assert net.a.counters() == received

    server.start_daemon()
    assert guest.read("/proc/sys/net/core/xfrm_acq_expires") == "5\n"
    assert "allowed in the clear" in server.share_secret("192.0.2.128/25", "--allow-clear",
                                                         client.ip)
    rping(net.a, net.b)
    Tool(guest).fails("export", "a", "/dev/ram0", "--client", "192.0.2.0/24=rw", "--encryption",
                      "required", saying=f"{client.ip} is allowed in the clear")

    # A secret works for a prefix too, and the exemption is gone. The negotiation that failed
    # under the client's last daemon holds up no new one.
    client.start_daemon()
    for host in (server, client):
        assert "clear" not in host.share_secret("192.0.2.0/24")
    rping(net.a, net.b)
    assert client.outbound_spis()


def make_certificates(guest) -> None:
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    guest.run(f"""for ca in ca other; do
                      openssl req -x509 {key} -subj /CN=$ca -keyout $ca.key -out $ca.pem
                  done
                  for name in a b; do
                      openssl req -x509 {key} -subj /CN=$name -CA ca.pem -CAkey ca.key \\
                          -addext basicConstraints=CA:FALSE -keyout $name.key -out $name.pem
                  done""")


def use_nvme(net) -> None:
    target, host = net.a.guest, net.b.guest
    target.load("brd", "rd_nr=1", "rd_size=4096")
    target.load("nvmet_rdma")
    host.load("nvme_rdma")
    serve_nvme(target, net.a.ip)
    host.write("/dev/nvme-fabrics", f"transport=rdma,traddr={net.a.ip},trsvcid=4420,nqn={NQN},"
                                    "keep_alive_tmo=120")
    wait_until(lambda: host.exists("/dev/nvme0n1"), "the namespace")
    host.run("dd if=data of=/dev/nvme0n1 bs=64k oflag=direct")
    assert target.read("/dev/ram0").startswith(host.read("/run/work/data"))
    host.write("/sys/class/nvme/nvme0/delete_controller", 1)


def use_nfs(net) -> None:
    server, client = net.a.guest, net.b.guest
    server.run(f"""modprobe -a nfsd rpcrdma; mount -t nfsd nfsd {NFSD}
                   mkdir export; mount -t tmpfs tmpfs export""")
    server.defer(f"""echo 0 >{NFSD}/threads; umount {NFSD}
                     for flush in /proc/net/rpc/*/flush; do echo 1 >$flush; done
                     umount export""")
    for name, value in (("versions", "-3 +4"), ("nfsv4gracetime", 10),
                        ("portlist", f"rdma {NFS_RDMA_PORT}"), ("threads", 2)):
        server.write(f"{NFSD}/{name}", f"{value}\n")
    export_directory(server, net.b.ip, "/run/work/export")
    client.run(f"""modprobe -a nfsv4 rpcrdma; mkdir mnt
                   mount -i -t nfs4 {net.a.ip}:/ mnt -o vers=4.2,proto=rdma,port={NFS_RDMA_PORT} \\
                       -o addr={net.a.ip},clientaddr={net.b.ip}
                   cp data mnt; umount mnt""")
    assert server.read("/run/work/export/data") == client.read("/run/work/data")


@pytest.mark.kernel("stock")
def test_certificates(guest, peer):
    """With a prefix as the peer, and for verbs programs, NVMe and NFS."""
    net = guest.connect(peer)
    first, second = Host(net.a), Host(net.b)
    make_certificates(guest)
    for name in ("b.pem", "b.key", "ca.pem", "other.pem"):
        peer.write(f"/run/work/{name}", guest.read(f"/run/work/{name}").replace("\n", "\r\n"))
    assert "cannot use those" in first.secure(second.ip, "--cert=a.pem", "--key=b.key",
                                              "--ca=ca.pem", status=1)
    first.secure("192.0.2.0/24", "--cert=a.pem", "--key=a.key", "--ca=ca.pem")
    own = ("--cert=b.pem", "--key=b.key")
    assert "does not trust" in second.secure(first.ip, *own, "--ca=other.pem", status=1)
    peer.run("date -s '-1 day'")
    try:
        assert "clocks" in second.secure(first.ip, *own, "--ca=ca.pem", status=1)
    finally:
        peer.run("date -s '+1 day'")
    second.secure("192.0.2.0/24", *own, "--ca=ca.pem")
    peer.write("/run/work/data", (MARK * 4000)[:65536])
    with net.capture() as capture:
        rping(net.a, net.b)
        pingpong(net.a, net.b, iterations=5)
        use_nvme(net)
        use_nfs(net)
    check_capture(capture, 2 * 65536)
    assert b"rdma-ping" not in capture.path.read_bytes()


@pytest.mark.kernel("stock")
@pytest.mark.fresh
def test_boot(guest):
    """The units bring the blocks and the daemon back, and the blocks need no daemon."""
    def reboot() -> None:
        system.halt()
        guest.run("ip xfrm policy flush; ip xfrm state flush")
        assert not send_datagram(guest, "192.0.2.2")
        system.boot()
        wait_until(lambda: not system.run("systemctl is-active rxe-secure", False).status,
                   "the unit", 200)

    guest.run("""modprobe -a xfrm_user esp4 gcm seqiv
                 ip link add x0 up type dummy; ip address add 192.0.2.1/24 dev x0
                 umask 077; head -c 24 /dev/urandom | base64 >/etc/secret""")
    system = SmallSystem(guest, "strongswan.service")
    system.boot()
    system.run("rxe secure 192.0.2.2/31 --secret-file /etc/secret")
    reboot()
    assert "dst 192.0.2.2/31 proto udp dport 4791" in guest.run("ip xfrm policy").out
    assert send_datagram(guest, "192.0.2.9")
    guest.run("rm /etc/systemd/system/strongswan.service")
    reboot()
    assert send_datagram(guest, "192.0.2.2")
    system.halt()
