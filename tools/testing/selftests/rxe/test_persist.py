# SPDX-License-Identifier: GPL-2.0-only
"""rxe up --persist, under a systemd that has no other units."""
import pytest

from harness import wait_until

from .util import RXE, refused, rxe

UNITS = "/etc/systemd/system"
ENVIRONMENT = ["env", "XDG_RUNTIME_DIR=/run/work", f"SYSTEMD_UNIT_PATH={UNITS}"]
NETDEV = "x-1.a@b"


@pytest.mark.kernel("stock")
@pytest.mark.fresh
def test_boot(guest):
    """The devices come back with their names and addresses, one when its netdev appears."""
    def add_netdev():
        guest.run(["ip", "link", "add", NETDEV, "up", "type", "dummy"])

    def devices():
        return [(name, guest.read(f"/sys/class/infiniband/{name}/parent").strip(),
                 guest.read(f"/sys/class/infiniband/{name}/ports/1/gids/1").strip())
                for name in guest.listdir("/sys/class/infiniband")]

    guest.run(f"""mount -t tmpfs none {UNITS}; mount -t tmpfs none /lib/udev/rules.d
                  echo 'SUBSYSTEM=="net", TAG+="systemd", \\
                      ENV{{SYSTEMD_ALIAS}}+="/sys/subsystem/net/devices/$name"' \\
                      >/lib/udev/rules.d/99-systemd.rules
                  for name in basic multi-user; do
                      printf '[Unit]\\nDefaultDependencies=no\\n' >{UNITS}/$name.target
                  done
                  mount -t cgroup2 none /sys/fs/cgroup""")
    guest.run("ip link add x0 up type dummy")
    rxe(guest, "up", "x0", "--address=198.51.100.1/24", "--name=storage", "--persist")
    unit = rxe(guest, "up", "--persist")["unit"]
    add_netdev()
    rxe(guest, "up", NETDEV, "--address=203.0.113.1/24", "--persist")
    guest.run(["ip", "link", "add", "y$;", "type", "dummy"])
    refused(guest, ["up", "y$;", "--persist"], 1, "udev cannot report the netdev name")
    refused(guest, ["up", "x0", "--name=other"], 1, "has the device storage")
    before = devices()
    assert [device[:2] for device in before] == [
        ("rxe0", "rxe-local"), ("rxe1", NETDEV), ("storage", "x0")]

    # This is what a reboot leaves.
    for netdev in ("x0", "rxe-local", NETDEV):
        guest.run(["ip", "link", "del", netdev])
    guest.run("rm /run/rxe-up.json; mkdir -p /run/systemd/system")
    wait_until(lambda: not guest.listdir("/sys/class/infiniband"), "the devices to go")
    guest.start(["/lib/systemd/systemd-udevd"])
    wait_until(lambda: guest.exists("/run/udev/control"), "udev")
    guest.start([*ENVIRONMENT, "/lib/systemd/systemd", "--user", "--log-target=console",
                 "--unit=multi-user.target"])

    def is_active(name):
        return not guest.run([*ENVIRONMENT, "systemctl", "--user", "is-active", name],
                             check=False).status

    wait_until(lambda: is_active(unit), "the private device")
    assert devices() == before[:1]
    guest.run("ip link add x0 up type dummy")
    wait_until(lambda: is_active("rxe-up-x0.service"), "the device of the netdev")
    add_netdev()
    wait_until(lambda: is_active(r"rxe-up-x\x2d1.a\x40b.service"), "the third device", 60)
    assert devices() == before

    guest.run("rmdir /run/systemd/system")
    assert f"removed the unit {unit}" in guest.run([RXE, "down"]).out
    assert not guest.run(f"find {UNITS} -name 'rxe*'").out
