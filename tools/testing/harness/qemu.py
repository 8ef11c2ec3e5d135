# SPDX-License-Identifier: GPL-2.0-only
"""One QEMU process."""
import hashlib
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Optional, Sequence

from . import build
from .channel import Channel
from .errors import Failure, wait_until
from .host import BUILD, KERNELS, SYSTEM_PATH, Kernel, prepare

# An emulated CPU may be kept waiting by the host, hence the patient watchdogs.
CMDLINE = ("loglevel=5 oops=panic panic=-1 mitigations=off cryptomgr.notests "
           "no_timer_check tsc=reliable nokaslr log_buf_len=2M printk.devkmsg=on "
           "watchdog_thresh=30 rcupdate.rcu_cpu_stall_timeout=60 rcupdate.rcu_expedited=1 "
           "lockdep.lock_stat=0 secretmem.enable=1")
LIFETIME = 6 * 3600
BOOT_TIMEOUT = 600
# With fast string moves, the kernel copies by one emulated instruction per byte.
EMULATED_CPU = "max,la57=off,erms=off,fsrm=off,fsrs=off,fzrm=off,fsrc=off"
# QEMU's devices, by driver. Here the first has no offloads, the second computes checksums,
# and the third has several queues and offers UDP segmentation too.
NICS = {"virtio_net": "virtio-net-pci,rx_queue_size=1024", "e1000e": "e1000e", "igb": "igb"}


@dataclass(frozen=True)
class Hardware:
    kernel: Kernel
    memory: int = 1536
    cpus: int = 2
    cmdline: str = ""
    # One instruction per nanosecond of the guest's clock.
    count_instructions: bool = False
    # A directory to use as the root file system, with its own /lib/modules.
    root: Optional[Path] = None
    extra: tuple[str, ...] = ()
    # Emulated CPUs that take turns on one thread cost half as much.
    parallel: bool = True
    # Two more NICs of this kind with a cable between them, for the card topology.
    cards: Optional[str] = None
    # A directory of the host that the guest may mount for writing, by the tag "work".
    work: Optional[Path] = None


def option(path: Path) -> str:
    return str(path).replace(",", ",,")


def emulator(kernel: Kernel) -> Path:
    if kernel.is_arm:
        return prepare("qemu-arm") / "usr/bin/qemu-system-aarch64"
    return prepare("qemu") / "usr/bin/qemu-system-x86_64"


def processor_options(hardware: Hardware) -> list[str]:
    cpu = ["-cpu", EMULATED_CPU]
    if hardware.kernel.is_arm:
        cpu = ["-machine", "virt", "-cpu", "neoverse-n1"]
    if hardware.count_instructions:
        # The clock must not race ahead while the host carries a packet between two cards.
        sleep = "on" if hardware.cards else "off"
        return ["-accel", "tcg", "-icount", f"shift=0,sleep={sleep}", *cpu]
    accel = os.environ.get("ACCEL") or "tcg"
    if accel not in ("tcg", "kvm"):
        raise Failure(f"ACCEL must be tcg or kvm, not '{accel}'")
    if accel == "kvm" and not hardware.kernel.is_arm:
        return ["-accel", "kvm", "-cpu", "host"]
    return ["-accel", f"tcg,thread={'multi' if hardware.parallel else 'single'}", *cpu]


def snapshot_path(hardware: Hardware, devices: object) -> Optional[Path]:
    """Where a booted machine like this one is kept: booting takes as long as several tests."""
    if hardware.kernel.name not in KERNELS or hardware.root or hardware.extra or \
            hardware.count_instructions:
        return None
    hardware = replace(hardware, parallel=True, work=hardware.work and Path())
    key = hashlib.sha256(repr((hardware, devices, processor_options(hardware),
                               emulator(hardware.kernel).stat().st_mtime)).encode())
    for path in (Path(__file__), *build.initramfs_files(hardware.kernel).values()):
        key.update(path.read_bytes())
    return hardware.kernel.directory / "snapshots" / key.hexdigest()[:16]


class Qemu:
    def __init__(self, hardware: Hardware, cables: Sequence[socket.socket] = (), side: int = 1,
                 terminal: bool = False) -> None:
        """Each cable becomes a NIC. With terminal, ttyS1 is our own terminal."""
        (BUILD / "guests").mkdir(parents=True, exist_ok=True)
        self._directory = Path(tempfile.mkdtemp(dir=BUILD / "guests"))
        self.share = self._directory / "share"
        self.share.mkdir()
        agent, agent_end = socket.socketpair()
        monitor, monitor_end = socket.socketpair()
        argv = self._machine_options(hardware) + [
            "-chardev", f"socket,id=agent,fd={agent_end.fileno()}",
            "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent",
            "-chardev", f"socket,id=monitor,fd={monitor_end.fileno()}",
            "-mon", "monitor,mode=control"]
        # Not QEMU's hub, which swaps two packets whenever a receive ring has run dry.
        loop = socket.socketpair(type=socket.SOCK_DGRAM) if hardware.cards else ()
        self.card_cable = len(cables)
        cables = [*cables, *loop]
        for index, cable in enumerate(cables):
            nic = NICS[str(hardware.cards) if cable in loop else "virtio_net"]
            # igb also takes two slots further up, for its virtual functions.
            slot = f"addr={8 + 3 * (index - self.card_cable):x}," if cable in loop else ""
            argv += ["-netdev", f"dgram,id=cable{index},local.type=fd,local.str={cable.fileno()}",
                     "-device", f"{nic},netdev=cable{index},romfile=,{slot}"
                                f"mac=02:00:00:00:{index:02x}:{side:02x}"]
        if terminal:
            argv += ["-chardev", "stdio,id=terminal,signal=off", "-serial", "chardev:terminal"]
        self._snapshot = snapshot_path(hardware, (len(cables), side, terminal))
        self._restored = self._snapshot and self._snapshot.exists()
        if self._restored:
            argv += ["-incoming", f"file:{self._snapshot}"]
        with open(self._directory / "console", "ab") as console, agent_end, monitor_end:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", "timeout", "--foreground", str(LIFETIME),
                 *argv],
                stdin=None if terminal else subprocess.DEVNULL,
                stdout=None if terminal else console, stderr=console,
                # A signal to our process group must leave us a guest to ask what went wrong.
                start_new_session=not terminal,
                pass_fds=[end.fileno() for end in (agent_end, monitor_end, *cables)])
        for end in loop:
            end.close()
        self._hardware = hardware
        self._agent = agent
        self.channel = Channel(agent)
        self._monitor = monitor.makefile("rw")
        self._negotiated = False

    def _machine_options(self, hardware: Hardware) -> list[str]:
        kernel = hardware.kernel
        qemu = emulator(kernel).parents[1]
        work = ["-virtfs", f"local,path={option(hardware.work)},mount_tag=work,"
                           "security_model=none,multidevs=remap"] if hardware.work else []
        build.write_initramfs(kernel, self._directory)
        return [
            str(emulator(kernel)), "-L", f"{qemu}/share/qemu",
            "-L", f"{qemu}/share/seabios", "-nodefaults", "-no-user-config", "-display", "none",
            "-no-reboot", "-nic", "none", *processor_options(hardware),
            "-smp", str(hardware.cpus), "-m", str(hardware.memory),
            "-kernel", f"{kernel.directory}/vmlinuz", "-initrd",
            f"{self._directory}/initramfs.cpio",
            "-append", f"console={'ttyAMA0' if kernel.is_arm else 'ttyS0'} {CMDLINE} "
                       f"{hardware.cmdline}",
            "-chardev", f"file,id=console,append=on,path={option(self._directory)}/console",
            "-serial", "chardev:console",
            "-virtfs", f"local,path={option(hardware.root or Path('/'))},mount_tag=root,"
                       "security_model=none,readonly=on,multidevs=remap",
            "-virtfs", f"local,path={option(self.share)},mount_tag=share,security_model=none",
            *work, *hardware.extra]

    def _status(self) -> str:
        return str(self.command("query-status")["status"])

    def _save(self, snapshot: Path) -> None:
        snapshot.parent.mkdir(exist_ok=True)
        partial = snapshot.with_suffix(f".{self._process.pid}")
        self.command("migrate-set-parameters", {"max-bandwidth": 1 << 40})
        self.command("migrate", {"uri": f"file:{partial}"})
        wait_until(lambda: self._status() == "postmigrate",
                   "QEMU to save the guest", BOOT_TIMEOUT)
        partial.rename(snapshot)
        self.command("cont")

    def wait_booted(self) -> None:
        """Take guest/init past the point where it waits for its settings."""
        if self._restored:
            wait_until(lambda: self._status() == "running", "the guest", BOOT_TIMEOUT)
        elif self._snapshot:
            # The monitor's command fails if the guest has died.
            wait_until(lambda: self._status() == "running" and "for settings" in self.console(),
                       "the guest to boot", BOOT_TIMEOUT)
            self._save(self._snapshot)
        kernel = self._hardware.kernel
        programs = BUILD / build.programs_directory(kernel.is_arm)
        settings = {"MODULES": "" if self._hardware.root else kernel.directory / "lib/modules",
                    "USR": prepare("arm64") / "usr" if kernel.is_arm else "",
                    "SHARE": self.share, "PATH": f"{programs}/bin:{SYSTEM_PATH}",
                    "NOW": int(time.time())}
        self._agent.sendall(os.fsencode(" ".join(f"{name}={shlex.quote(str(value))}"
                                                 for name, value in settings.items()) + "\n"))

    def console(self) -> str:
        return (self._directory / "console").read_text(errors="replace")

    def command(self, name: str, arguments: Optional[dict[str, Any]] = None) -> Any:
        """Run a command of QEMU's monitor."""
        if not self._negotiated:
            self._negotiated = True
            self.command("qmp_capabilities")
        with suppress(ConnectionError):
            print(json.dumps({"execute": name, "arguments": arguments or {}}),
                  file=self._monitor, flush=True)
            for reply in map(json.loads, self._monitor):
                if "return" in reply:
                    return reply["return"]
                if "error" in reply:
                    raise Failure(f"QEMU refused {name}: {reply['error']['desc']}")
        raise Failure(f"QEMU ended during {name}")

    def deschedule(self, seconds: float) -> None:
        """Take the CPUs away, as a busy host does. Unlike "stop", this lets the clock run."""
        os.killpg(self._process.pid, signal.SIGSTOP)
        try:
            time.sleep(seconds)
        finally:
            os.killpg(self._process.pid, signal.SIGCONT)

    def close(self) -> None:
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self._directory)
