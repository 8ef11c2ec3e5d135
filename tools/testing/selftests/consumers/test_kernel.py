# SPDX-License-Identifier: GPL-2.0-only
"""The stock kernel's own users of RDMA."""
import pytest

from harness import wait_until

from ..rnbd.util import fio_command
from .util import client_wire

NVMET = "/sys/kernel/config/nvmet"
NQN = "nqn.2014-08.org.nvmexpress:uuid:00000000-0000-4000-8000-000000000001"
NFSD = "/proc/fs/nfsd"
NFS_RDMA_PORT = 20049
FOR_EVER = 2**31 - 1


def serve_nvme(guest, address: str) -> None:
    """Offer /dev/ram0 over RDMA to any host, until the test ends."""
    guest.run(f"""cd {NVMET}; mkdir subsystems/{NQN} subsystems/{NQN}/namespaces/1 ports/1
                  echo 1 >subsystems/{NQN}/attr_allow_any_host
                  cd subsystems/{NQN}/namespaces/1; echo /dev/ram0 >device_path; echo 1 >enable
                  cd {NVMET}/ports/1; echo rdma >addr_trtype; echo ipv4 >addr_adrfam
                  echo {address} >addr_traddr; echo 4420 >addr_trsvcid
                  ln -s {NVMET}/subsystems/{NQN} subsystems/""")
    guest.defer(f"""cd {NVMET}; rm ports/1/subsystems/*
                    rmdir ports/1 subsystems/{NQN}/namespaces/1 subsystems/{NQN}""")


@pytest.mark.kernel("stock")
def test_nvme(guest):
    """NVMe over RDMA, host and target, with the data verified."""
    net = guest.switch()
    guest.load("brd", "rd_nr=1", "rd_size=16384")
    guest.run("modprobe -a nvmet-rdma nvme-rdma")
    guest.defer("rmmod nvme-rdma nvmet-rdma")
    serve_nvme(guest, net.b.ip)
    guest.write("/dev/nvme-fabrics", f"transport=rdma,traddr={net.b.ip},trsvcid=4420,"
                                     f"host_traddr={net.a.ip},nqn={NQN},keep_alive_tmo=120")
    guest.defer("echo 1 >/sys/class/nvme/nvme0/delete_controller")
    wait_until(lambda: guest.exists("/dev/nvme0n1"), "the namespace")

    before = net.a.tx_packets()
    guest.run(fio_command("/dev/nvme0n1", "--size=12M", "--bssplit=512/20:4k/40:64k/30:1M/10"))
    guest.run("cmp /dev/nvme0n1 /dev/ram0")
    assert net.a.tx_packets() > before + 100 and "error recovery" not in guest.dmesg()


def export_directory(guest, client: str, path: str) -> None:
    """Fill the server's caches as rpc.mountd would, which then need not be installed."""
    insecure_no_subtree_check_fsid = 0x2402
    for cache, entry in (
            ("auth.unix.ip", f"nfsd {client} {FOR_EVER} test"),
            ("nfsd.export", f"test {path} {FOR_EVER} {insecure_no_subtree_check_fsid} 0 0 0"),
            ("nfsd.fh", rf"test 1 \x00000000 {FOR_EVER} {path}")):
        guest.write(f"/proc/net/rpc/{cache}/channel", f"{entry}\n")


@pytest.mark.kernel("stock")
def test_nfs(guest):
    """NFS over RDMA, client and server: buffered, direct and unaligned I/O, and a big directory."""
    net = client_wire(guest)
    guest.run(f"""modprobe -a nfsd nfsv4 rpcrdma; mount -t nfsd nfsd {NFSD}
                  mkdir export mnt; mount -t tmpfs tmpfs export""")
    guest.defer(f"""echo 0 >{NFSD}/threads; umount {NFSD}
                    for flush in /proc/net/rpc/*/flush; do echo 1 >$flush; done
                    umount export""")
    guest.write(f"{NFSD}/versions", "-3 +4\n")
    guest.write(f"{NFSD}/nfsv4gracetime", "10\n")
    guest.write(f"{NFSD}/portlist", f"rdma {NFS_RDMA_PORT}\n")
    guest.write(f"{NFSD}/threads", "4\n")
    export_directory(guest, net.b.ip, "/run/work/export")
    guest.run(["mount", "-i", "-t", "nfs4", f"{net.a.ip}:/", "mnt", "-o",
               f"vers=4.2,proto=rdma,port={NFS_RDMA_PORT},addr={net.a.ip},clientaddr={net.b.ip}"])
    guest.defer("umount mnt")
    assert "proto=rdma" in guest.read("/proc/mounts")

    guest.run("""head -c 5000001 /dev/urandom >data
                 cp data mnt/written; sync mnt/written; cmp data export/written
                 cp data export/read; cmp data mnt/read
                 mkdir export/many; (cd export/many; touch long-name-{1..500})
                 diff <(ls export/many) <(ls mnt/many)""")
    guest.run(fio_command("mnt/direct", "--size=4M", "--bsrange=1000-300000", "--bs_unaligned",
                          "--iomem_align=3", "--iodepth=4"))
    guest.run("cmp mnt/direct export/direct")
    assert min(net.a.counters()["sent_pkts"], net.b.counters()["sent_pkts"]) > 5000
    assert "not responding" not in guest.dmesg()
