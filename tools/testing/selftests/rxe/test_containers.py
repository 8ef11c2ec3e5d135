# SPDX-License-Identifier: GPL-2.0-only
"""Podman, in a guest, with our hook."""
import re
import shutil

import pytest

from harness import TOP, wait_until

from .util import RXE, refused, rxe

# The containers' root is the guest's own programs.
SET_UP = f"""mount -t cgroup2 none /sys/fs/cgroup
    mount -t tmpfs none /var/lib
    {TOP}/scripts/install-tools.sh install /usr
    mkdir -p /run/root/usr /run/root/etc /etc/containers
    cp -a /etc/libibverbs.d /run/root/etc; cp -a /bin /lib /lib64 /sbin /run/root
    modprobe -a bridge veth
    ip link set lo up"""
CONFIGURATION = {
    "containers.conf": '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n'
                       'runtime = "crun"\n[network]\nnetwork_backend = "netavark"\n',
    "storage.conf": '[storage]\ndriver = "vfs"\nrunroot = "/run/containers/storage"\n'
                    'graphroot = "/var/lib/containers/storage"\n',
}
ROOT = ("--volume=/usr:/usr:ro", "--rootfs", "/run/root")
OPTION = "--annotation=rxe=1"
PERFTEST = "ib_write_bw -R -F -n 20"


def set_up(guest):
    if not shutil.which("podman"):
        pytest.skip("podman is not installed; scripts/setup.sh containers")
    guest.run(SET_UP)
    for name, text in CONFIGURATION.items():
        guest.write(f"/etc/containers/{name}", text)


def until_it_works(command):
    return f"until {command}; do sleep 1; done"


@pytest.mark.kernel("stock")
@pytest.mark.machine(parallel=True)
@pytest.mark.fresh
@pytest.mark.parametrize("mode", ["shared", "exclusive"])
def test_on_a_bridge(guest, mode):
    """Each gets one device, and only that; it goes with its container, however that ends."""
    set_up(guest)
    guest.run(["rdma", "system", "set", "netns", mode])
    guest.run("podman network create --internal --disable-dns --subnet 192.0.2.0/24 lab")

    def container(name, address, script):
        return guest.start(["podman", "run", "--rm", OPTION, "--network=lab", f"--name={name}",
                            f"--ip={address}", *ROOT, "sh", "-ec",
                            f'ibv_devices; echo "own $RXE_DEVICE"; {script}'])

    server = container("server", "192.0.2.11",
                       f"rping -s -a 192.0.2.11 -C 3 -V; {PERFTEST}; echo served; exec sleep inf")
    server.wait_for("^own", 300)
    client = container("client", "192.0.2.12", "; ".join(map(until_it_works, (
        "rping -c -a 192.0.2.11 -C 3 -V -v", f"{PERFTEST} 192.0.2.11")))).wait()
    server.wait_for("^served")
    assert client.out.count("ping data: rdma-ping-") == 3, client
    assert re.search(r"^ 65536 +20 ", client.out, re.M), client
    seen = [set(re.findall(r"rxe-\w+", out)) for out in (server.out, client.out)]
    assert len(seen[0]) == len(seen[1]) == 1 and seen[0] != seen[1], seen

    guest.run("podman kill server")
    server.wait(check=False)
    wait_until(lambda: not guest.read("/proc/driver/rdma_rxe/devices"), "the devices to go")
    assert guest.listdir("/dev/infiniband") == ["rdma_cm"]
    assert guest.run(["podman", "run", "--rm", "--network=lab", *ROOT, "ls", "/dev/infiniband"],
                     check=False).status


@pytest.mark.kernel("stock")
@pytest.mark.machine(parallel=True)
@pytest.mark.fresh
def test_rootless(guest):
    """It gets the host's device. The kernel does not let it add one."""
    set_up(guest)
    address = rxe(guest, "up")["devices"][0]["address"]
    guest.defer([RXE, "down"])
    guest.run("useradd -m -d /run/home -u 4242 rootless; chown -R rootless: /run/root; "
              "rm /etc/containers/storage.conf; chmod 755 /run/work")
    podman = ["setpriv", "--reuid=4242", "--regid=4242", "--clear-groups", "--reset-env",
              "podman", "--storage-driver=vfs", "run", "--rm", OPTION]
    script = f"rping -s -a {address} -C 3 -V & " + \
        until_it_works(f"rping -c -a {address} -C 3 -V -v")
    out = guest.run([*podman, "--network=host", *ROOT, "sh", "-ec", script]).out
    assert out.count("ping data: rdma-ping-") == 3, out
    assert "precreate" in guest.run([*podman, "--network=none", *ROOT, "true"], check=False).err
    assert guest.listdir("/sys/class/infiniband") == ["rxe0"]
    refused(guest, ["hook"], 1, "not an OCI configuration")
