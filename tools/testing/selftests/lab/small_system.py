# SPDX-License-Identifier: GPL-2.0-only
"""systemd as the init of a PID namespace, with udev and only the units that a test names.

It boots in a few seconds, and uses the guest's kernel, network and /etc. A test that wants a
reboot halts it, and clears what the kernel would have lost. The guest must be a fresh one.
"""
import shlex

from harness import TOP, wait_until

UNITS = "/etc/systemd/system"
RULES = "/etc/udev/rules.d"
CONSOLE = "/etc/systemd/console"
TARGETS = {"multi-user": "Wants=basic.target remote-fs.target", "basic": "Wants=sysinit.target",
           "sysinit": "Wants=udev.service\nAfter=udev.service", "remote-fs": "",
           "remote-fs-pre": "", "network-online": "", "network-pre": ""}
UDEV = "[Service]\nType=notify\nExecStart=/lib/systemd/systemd-udevd\n"
INIT = f"""mount -t tmpfs none /run; mount -t cgroup2 none /sys/fs/cgroup
           : >{CONSOLE}; mount --bind {CONSOLE} /dev/console
           exec env container=test SYSTEMD_UNIT_PATH={UNITS}:/run/systemd/generator \\
               SYSTEMD_GENERATOR_PATH=/etc/systemd/generators /lib/systemd/systemd \\
               --unit=multi-user.target --log-target=kmsg --default-standard-output=null"""


class SmallSystem:
    def __init__(self, guest, units: str, rules: str = "") -> None:
        """It gets the suite's units and udev rules, and those of Debian's that are named."""
        self.guest = guest
        guest.run(f"""mount -t tmpfs none {UNITS}; mount -t tmpfs none {RULES}
                      (cd /lib/systemd/system; cp {units} {UNITS})
                      (cd /lib/udev/rules.d; cp 99-systemd.rules {rules} {RULES})
                      mount -t tmpfs none /lib/udev/rules.d
                      cp {TOP}/scripts/system/*.service {UNITS}
                      cp {TOP}/scripts/system/60-rnbd.rules {RULES}
                      ln -sf {TOP}/scripts/{{rnbdctl,rxe}} /usr/sbin
                      mkdir /etc/systemd/{{generators,cgroup}}; : >/etc/fstab
                      ln -s /lib/systemd/system-generators/systemd-fstab-generator \\
                          /etc/systemd/generators
                      mount -t cgroup2 none /etc/systemd/cgroup""")
        plain = "[Unit]\nDefaultDependencies=no\n"
        for name, lines in TARGETS.items():
            guest.write(f"{UNITS}/{name}.target", f"{plain}{lines}\n")
        guest.write(f"{UNITS}/udev.service", plain + UDEV)

    def boot(self) -> None:
        self._init = self.guest.start(
            f"""cd /; echo $$ >$(mktemp -dp /etc/systemd/cgroup)/cgroup.procs
                echo $$ >/etc/systemd/pid
                exec unshare --cgroup --pid --kill-child --mount-proc sh -c {shlex.quote(INIT)}""")
        wait_until(lambda: not self.run("systemctl is-active multi-user.target", False).status,
                   "systemd", 200)

    def run(self, script: str, check: bool = True):
        return self.guest.run(
            f"""ns=/proc/$(cat /etc/systemd/pid)/ns
                nsenter --mount=$ns/mnt --pid=$ns/pid_for_children bash -ec {shlex.quote(script)}
             """, check=check, timeout=200)

    def halt(self) -> None:
        self.guest.run("kill -KILL $(pgrep -P $(cat /etc/systemd/pid))")
        self._init.wait(check=False)
