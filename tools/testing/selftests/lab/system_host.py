# SPDX-License-Identifier: GPL-2.0-only
"""A guest that boots with systemd from a Debian root, and keeps its changes across boots."""
import re
import socket
import threading
from contextlib import suppress

from harness import Failure, wait_until
from harness.guest import Guest
from harness.host import Kernel, host_run
from harness.qemu import BOOT_TIMEOUT, Hardware, option
from harness.rig import LEAN
from harness.shell import REPORT

# A task may wait for a disk throughout its hold time.
CMDLINE = (f"{LEAN} SYSTEM_DISK=/dev/vda net.ifnames=0 systemd.show_status=1 systemd.log_color=0 "
           "sysctl.kernel.hung_task_timeout_secs=600")
# Housekeeping that would only compete for the emulated CPUs.
MASKED = ("apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "man-db.timer",
          "e2scrub_all.timer", "e2scrub_reap.service", "fstrim.timer", "getty.target")
UNUSED_MODULES = ("kvm_amd,kvm_intel,cfg80211,ata_piix,ata_generic,i2c_piix4,psmouse,floppy,"
                  "aesni_intel,pcspkr,serio_raw,evdev,button,parport_pc,qemu_fw_cfg")


class SystemHost:
    def __init__(self, root, name: str, side: int, cable: socket.socket, log) -> None:
        self.name, self.guest = name, None
        self._side, self._cable, self._log = side, cable, lambda text: log(f"{name}: {text}")
        etc = root.parent / name / "upper/etc"
        (etc / "systemd/network").mkdir(parents=True, exist_ok=True)
        (etc / "hostname").write_text(f"{name}.example.org\n")
        (etc / "machine-id").write_text(f"{side:032x}\n")
        (etc / "systemd/network/eth0.network").write_text(
            f"[Match]\nName=eth0\n[Network]\nAddress=192.0.2.{side}/24\nLinkLocalAddressing=no\n")
        disk = root.parent / f"{name}.img"
        host_run("mkfs.ext4", "-qF", "-d", etc.parents[1], disk, "4G")
        masks = " ".join(f"systemd.mask={unit}" for unit in MASKED)
        masks += f" modprobe.blacklist={UNUSED_MODULES}"
        self._hardware = Hardware(
            Kernel.named("stock"), memory=1024, cmdline=f"{CMDLINE} {masks}", root=root,
            parallel=False, extra=("-drive", f"file={option(disk)},format=raw,if=virtio"))
        self._unplug()

    def _unplug(self) -> None:
        """Packets for a host that is off are lost. They must not wait in its cable."""
        def drain() -> None:
            while self._is_off:
                with suppress(TimeoutError):
                    self._cable.recv(1)

        self._is_off = True
        self._cable.settimeout(0.1)
        self._drainer = threading.Thread(target=drain, daemon=True)
        self._drainer.start()

    def on(self) -> Guest:
        """Boots it if it is off."""
        if not self.guest:
            self._is_off = False
            self._drainer.join()
            self.guest = Guest(self._hardware, self._log, cables=[self._cable], side=self._side)
            self.guest.qemu.wait_booted()
            self.guest.run("until systemctl show -p Version; do sleep 1; done 2>/dev/null",
                           timeout=BOOT_TIMEOUT)
            state = self.guest.run(["systemctl", "is-system-running", "--wait"], check=False,
                                   timeout=BOOT_TIMEOUT).out
            assert state == "running\n", self.guest.run(["systemctl", "--failed"]).out
            # Otherwise a rule that is written now may still see the boot's events.
            self.guest.run(["udevadm", "settle", f"--timeout={BOOT_TIMEOUT}"], timeout=BOOT_TIMEOUT)
        return self.guest

    def shut_down(self, command: str) -> str:
        """Returns what the console showed meanwhile. Nothing may fail or time out."""
        self.guest.check_kernel_log()
        qemu = self.guest.qemu
        start = len(qemu.console())
        with suppress(Failure):
            self.guest.run(command)
        wait_until(lambda: "reboot: " in qemu.console()[start:], f"{self.name} to halt", 300)
        console = qemu.console()[start:]
        self.close()
        self._unplug()
        assert not REPORT.search(console), console
        assert not re.search("FAILED|TIME|[Tt]imed out|I/O error", console), console
        return console

    def close(self) -> None:
        self._is_off = False
        if self.guest:
            self._log(self.guest.qemu.console())
            self.guest.qemu.close()
            self.guest = None
