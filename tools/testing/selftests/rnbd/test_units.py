# SPDX-License-Identifier: GPL-2.0-only
"""The server's units, under a systemd that has no others. lab/test_service.py boots hosts."""
import pytest

from harness import TOP, wait_until

from .table import EXPORTS, RNBDCTL, ROOT, remove_all
from .util import Rig

ENVIRONMENT = ["env", "XDG_RUNTIME_DIR=/run/work", "SYSTEMD_UNIT_PATH=/run/work/units"]
HEALTHY = "[rnbd]\nversion = 1\n[export a]\ndevice = /dev/ram0\nclients = 192.0.2.1=rw\n"


class Manager:
    def __init__(self, guest) -> None:
        self.guest = guest
        guest.run(f"""mkdir -p units /etc/rnbd /run/systemd/system /usr/local/sbin
                      cp {TOP}/scripts/system/*.service {TOP}/scripts/system/*.timer units
                      ln -sf {RNBDCTL} /usr/local/sbin/rnbdctl
                      for name in default basic remote-fs remote-fs-pre; do
                          printf '[Unit]\\nDefaultDependencies=no\\n' >units/$name.target
                      done
                      echo After=remote-fs-pre.target >>units/remote-fs.target
                      mount -t cgroup2 none /sys/fs/cgroup""")
        guest.defer(lambda: remove_all(guest))
        guest.start([*ENVIRONMENT, "/lib/systemd/systemd", "--user", "--log-target=console"])
        wait_until(lambda: not self("show").status, "systemd")

    def __call__(self, *words):
        return self.guest.run([*ENVIRONMENT, "systemctl", "--user", *words], check=False)

    def get(self, name: str, unit: str = "rnbd-server") -> str:
        return self("show", "--value", "-p", name, unit).out.strip()


@pytest.mark.kernel("stock")
@pytest.mark.fresh
def test_server(guest):
    """It fails when it has failed, and the exports that work stay until it is stopped."""
    rig, systemctl = Rig(guest), Manager(guest)

    def restart(text: str) -> int:
        guest.write("/etc/rnbd/rnbd.conf", HEALTHY + text)
        return systemctl("restart", "rnbd-server").status

    assert restart("[map m]\npaths = 192.0.2.2\nhold_time = 10m\n") == 0
    disk = rig.map("a", "hold_time=3600")
    assert restart("[export b]\ndevice = ram1\n") != 0
    assert systemctl.get("ActiveState") == "failed" and disk.do("write") == 0

    assert restart("[export b]\ndevice = /dev/absent\n") == 0
    assert "there is no /dev/absent" in systemctl.get("StatusText")
    guest.run(["kill", systemctl.get("MainPID")])
    wait_until(lambda: systemctl.get("ActiveState") == "failed", "the unit to fail")
    assert guest.listdir(EXPORTS) == ["a"] and disk.do("write") == 0
    systemctl("stop", "rnbd-server")
    wait_until(lambda: not guest.listdir(EXPORTS), "the exports to go")

    # While it is still trying, a stop is no failure.
    assert systemctl("start", "rnbd-server").status == 0 and disk.do("write") == 0
    assert systemctl("stop", "rnbd-server").status == 0
    assert systemctl.get("ActiveState") == "inactive"
    assert not guest.listdir(EXPORTS) and guest.read(f"{ROOT}/listen") == "0\n"

    # Its own mappings come between its two parts.
    guest.write("/etc/rnbd/rnbd.conf", f"{HEALTHY}[map own]\nexport = a\naccess = ro\n"
                                       "paths = 192.0.2.1@192.0.2.2\n")
    order = ["rnbd-server-early.service", "rnbd-client.service", "remote-fs.target",
             "rnbd-server.service"]
    guest.write("/run/work/units/boot.target", f"[Unit]\nWants={' '.join(order)}\n")
    assert systemctl("start", "boot.target").status == 0
    times = [int(systemctl.get("ActiveEnterTimestampMonotonic", unit)) for unit in order]
    assert times == sorted(times) and not systemctl.get("StatusText", "rnbd-client"), times


@pytest.mark.kernel("stock")
@pytest.mark.fresh
def test_metrics_timer(guest):
    """It writes the metrics where node_exporter looks, and then renews them."""
    rig, systemctl = Rig(guest), Manager(guest)
    page = "/var/lib/prometheus/node-exporter/rnbd.prom"

    def has(text: str) -> bool:
        return not guest.run(["grep", "-qF", text, page], check=False).status

    assert systemctl("start", "rnbd-metrics.timer").status == 0
    wait_until(lambda: has("rnbd_health"), "the first metrics")
    rig.map("/dev/ram0", "alias=later")
    wait_until(lambda: has('rnbd_client_held{mapping="later"} 0'), "newer metrics")
