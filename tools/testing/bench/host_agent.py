# SPDX-License-Identifier: GPL-2.0-only
"""The part of the two-host benchmark that runs on each host, as root.

hosts.py sends this file through ssh, so it may import only the standard library. Each line of
input is a JSON list that names a method of Host and its arguments, and gets one line in reply.
The agent itself restores the host when the input ends, so that happens even if the connection
or the controller has died.
"""
import fcntl
import json
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Optional

# A login script may print too, so each reply starts with this.
REPLY = "rxe-bench: "
MODULE = Path("/sys/module/rdma_rxe")
DEVICES = Path("/sys/class/infiniband")
DEVICE = "rxebench"
NOBODY = 65534
# After this long without a request, the agent assumes that the connection is dead.
IDLE_SECONDS = 600
UNLOAD_SECONDS = 60
OFFLOADS = ("tx-checksumming", "rx-checksumming", "scatter-gather", "tcp-segmentation-offload",
            "tx-udp-segmentation", "generic-segmentation-offload", "generic-receive-offload",
            "rx-udp-gro-forwarding", "rx-gro-list")
ENDING_SIGNALS = (signal.SIGALRM, signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


class Refusal(Exception):
    """The text is for the user."""


class Identity(NamedTuple):
    """This tells builds of rdma_rxe apart. Only ours has a version."""
    version: str
    srcversion: str
    in_tree: bool


def run(*argv: Any) -> str:
    result = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            errors="replace")
    if result.returncode:
        raise Refusal(f"{' '.join(map(str, argv))} failed: {result.stderr.strip()}")
    return result.stdout


def fields(text: str) -> dict[str, str]:
    """Parse lines of "name: value"."""
    return dict(re.findall(r"^\s*([^:\n]*?)\s*: +(.*)$", text, re.M))


def read(path: Path) -> str:
    return path.read_text().strip() if path.exists() else ""


def loaded_modules() -> list[str]:
    """The most recently loaded module comes first."""
    return [line.split()[0] for line in read(Path("/proc/modules")).splitlines()]


def loaded_identity() -> Identity:
    return Identity(read(MODULE / "version"), read(MODULE / "srcversion"),
                    "O" not in read(MODULE / "taint"))


def loaded_parameters() -> dict[str, str]:
    return {path.name: read(path) for path in MODULE.glob("parameters/*")
            if path.stat().st_mode & 0o400}


def installed_modules() -> dict[Identity, Path]:
    """They come in depmod's order of preference. DKMS may have moved the distribution's away."""
    release = os.uname().release
    directories = [*(Path("/lib/modules", release, name) for name in
                     ("updates", "extra", "weak-updates", "kernel/drivers/infiniband/sw/rxe")),
                   Path("/var/lib/dkms/rxe-suite/original_module", release)]
    found: dict[Identity, Path] = {}
    for directory in directories:
        for path in sorted(directory.rglob("rdma_rxe.ko*")):
            if path.suffix != ".origin":
                info = fields(run("modinfo", path))
                found.setdefault(Identity(info.get("version", ""), info.get("srcversion", ""),
                                          "intree" in info), path)
    return found


def refuse_if_in_use() -> None:
    # Only rxe devices have the attribute "parent".
    if names := sorted(path.parent.name for path in DEVICES.glob("*/parent")):
        raise Refusal(f"rdma_rxe is in use by {', '.join(names)}. Stop the programs and disks "
                      f"that use it, and run: rdma link del {names[0]}")
    if read(MODULE / "refcnt") not in ("", "0"):
        raise Refusal("rdma_rxe is in use, by another module or in another network namespace")


def unload() -> None:
    """A deleted device holds the module until the kernel has freed it."""
    deadline = time.monotonic() + UNLOAD_SECONDS
    while read(MODULE / "refcnt") not in ("", "0") and time.monotonic() < deadline:
        time.sleep(0.1)
    if MODULE.exists():
        run("rmmod", "rdma_rxe")


def reload(path: Path, identity: Identity, parameters: dict[str, str]) -> None:
    """Only changed parameters are given, because a module may refuse to be told its default."""
    run("insmod", path)
    if changed := parameters.items() - loaded_parameters().items():
        unload()
        run("insmod", path, *(f"{name}={value}" for name, value in changed))
    if (loaded_identity(), loaded_parameters()) != (identity, parameters):
        raise Refusal(f"{path} is loaded again, but differs from what was loaded before")


class Host:
    def __init__(self) -> None:
        # Each change to the host pushes its undoing here before it is made.
        self.undo = ExitStack()
        self.errors: list[str] = []
        self.modules: dict[str, tuple[Identity, Path]] = {}
        self.address = self.netdev = ""
        self.directory = Path()
        self.server: Optional[subprocess.Popen[str]] = None

    def _defer(self, function: Any, *arguments: Any) -> None:
        def attempt() -> None:
            try:
                function(*arguments)
            except (Refusal, OSError) as error:
                self.errors.append(str(error))
        self.undo.callback(attempt)

    def inspect(self, address: Optional[str]) -> dict[str, str]:
        """Check the host without changing it, and describe it."""
        try:
            lock = self.undo.enter_context(open("/run/rxe-bench.lock", "w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal("a benchmark is running here, or both names are this host") from None
        refuse_if_in_use()
        self.address = address or sys.argv[1].split()[2]
        mtu = self._find_netdev()
        for identity, path in installed_modules().items():
            self.modules.setdefault("ours" if identity.version else "mainline", (identity, path))
        if "ours" not in self.modules:
            raise Refusal("rxe-suite is not installed for the running kernel; install its "
                          "package, or run \"make install\"")
        self._original()
        driver = fields(run("ethtool", "-i", self.netdev))
        features = fields(run("ethtool", "-k", self.netdev))
        link = fields(run("ethtool", self.netdev))
        return {"kernel": f"{os.uname().release} {os.uname().machine}",
                "CPU": fields(run("lscpu")).get("Model name", "unknown"),
                "CPUs": str(os.cpu_count()), "address": self.address, "netdev": self.netdev,
                "NIC driver": driver["driver"], "NIC firmware": driver.get("firmware-version", ""),
                "NIC model": self._pci_id(), "speed": link.get("Speed", "unknown"), "MTU": mtu,
                **{name: features.get(name, "absent") for name in OFFLOADS}}

    def _pci_id(self) -> str:
        device = Path("/sys/class/net", self.netdev, "device")
        return f"{read(device / 'vendor')} {read(device / 'device')}".strip()

    def _find_netdev(self) -> str:
        """Returns its MTU."""
        for link in json.loads(run("ip", "-json", "address")):
            if any(entry["local"] == self.address and entry["scope"] == "global"
                   for entry in link["addr_info"]):
                self.netdev = link["ifname"]
                for path in DEVICES.glob("*/ports/*/gid_attrs/ndevs/0"):
                    # Reading an unused entry fails.
                    with suppress(OSError):
                        if read(path) == self.netdev:
                            raise Refusal(f"{self.netdev} has the RDMA device {path.parts[4]}, "
                                          "which would carry the traffic instead of rdma_rxe")
                return str(link["mtu"])
        raise Refusal(f"no netdev has the global address {self.address}; name each host's with "
                      "ADDRESSES= or --addresses")

    def _original(self) -> Optional[tuple[Path, Identity, dict[str, str]]]:
        if not MODULE.exists():
            return None
        if path := installed_modules().get(loaded_identity()):
            return path, loaded_identity(), loaded_parameters()
        raise Refusal("the loaded rdma_rxe is none of the installed ones, so it could not be "
                      "put back. Run: rmmod rdma_rxe")

    def build(self, sources: dict[str, str]) -> None:
        self.directory = Path(self.undo.enter_context(
            tempfile.TemporaryDirectory(prefix="rxe-bench-", dir="/var/tmp")))
        self.directory.chmod(0o755)
        for name, text in sources.items():
            (self.directory / name).parent.mkdir(exist_ok=True)
            (self.directory / name).write_text(text)
        run("cc", "-O2", "-D_GNU_SOURCE", "-o", self.directory / "load",
            *self.directory.glob("*/*.c"), "-libverbs", "-lrdmacm", "-lpthread")

    def take_over(self) -> None:
        """Unload the host's own rdma_rxe. The checks are repeated, since the build took time."""
        refuse_if_in_use()
        original, before = self._original(), loaded_modules()
        needed = {"rdma_ucm", *(name for _, path in self.modules.values()
                                for name in run("modinfo", "-F", "depends", path).strip().split(",")
                                if name)}
        closure = re.findall(r"^insmod .*/([\w-]+)\.ko",
                             run("modprobe", "--show-depends", "-a", *needed), re.M)
        self._defer(self._remove_helpers,
                    {name.replace("-", "_") for name in closure}.difference(before))
        run("modprobe", "-a", *needed)
        self._defer(self._put_back, original)
        unload()

    def _remove_helpers(self, names: set[str]) -> None:
        for name in loaded_modules():
            # One stays if something else has begun to use it.
            if name in names:
                with suppress(Refusal):
                    run("rmmod", name)

    def _put_back(self, original: Optional[tuple[Path, Identity, dict[str, str]]]) -> None:
        self.use(None)
        if original:
            reload(*original)

    def providers(self) -> list[str]:
        return list(self.modules)

    def use(self, provider: Optional[str]) -> str:
        """Replace the module and the device with this provider's. Returns what has been loaded."""
        if self.server:
            self.server.kill()
            self.server.communicate()
            self.server = None
        if (DEVICES / DEVICE).exists():
            run("rdma", "link", "del", DEVICE)
        # Someone may have added a device since the benchmark began.
        if any(DEVICES.glob("*/parent")):
            refuse_if_in_use()
        unload()
        if not provider:
            return ""
        identity, path = self.modules[provider]
        run("insmod", path)
        run("rdma", "link", "add", DEVICE, "type", "rxe", "netdev", self.netdev)
        if loaded_identity() != identity:
            raise Refusal(f"the loaded rdma_rxe is not {path}")
        return f"{identity.version} {identity.srcversion}".strip() or "the kernel's own"

    def packets_sent(self) -> int:
        """The controller checks that this grows, which proves that the module did the work."""
        counters = DEVICES / DEVICE / "ports/1/hw_counters"
        (counters / "lifespan").write_text("0")
        return int(read(counters / "sent_pkts"))

    def _start(self, *arguments: str) -> "subprocess.Popen[str]":
        """The load generator has no privileges, because its server answers anyone."""
        return subprocess.Popen([self.directory / "load", *arguments], stdin=subprocess.DEVNULL,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                                errors="replace", cwd="/", user=NOBODY, group=NOBODY,
                                extra_groups=[])

    def serve(self) -> None:
        self.server = self._start("serve", self.address)
        assert self.server.stdout
        if not (line := self.server.stdout.readline()).startswith("serving"):
            raise Refusal(f"the load generator cannot serve: {line.strip()}")

    def measure(self, arguments: list[str], seconds: int) -> tuple[int, str]:
        """Returns the load generator's exit status and output."""
        with self._start(*arguments) as client:
            try:
                output = client.communicate(timeout=seconds)[0]
                return client.returncode, output
            except subprocess.TimeoutExpired:
                return 1, f"no result in {seconds} s. Are TCP port 18600 and UDP port 4791 open?"
            finally:
                client.kill()


def reply(**content: Any) -> None:
    # The controller may have gone.
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"\n{REPLY}{json.dumps(content)}\n".encode())


def ignore_signals() -> None:
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def end(number: int, frame: object) -> None:
    ignore_signals()
    sys.exit(1)


def main() -> None:
    os.environ.update(LC_ALL="C", PATH=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
    for number in ENDING_SIGNALS:
        signal.signal(number, end)
    host = Host()
    try:
        signal.alarm(IDLE_SECONDS)
        for line in sys.stdin:
            signal.alarm(IDLE_SECONDS)
            method, *arguments = json.loads(line)
            try:
                reply(result=getattr(host, method)(*arguments))
            except (Refusal, OSError) as error:
                reply(error=str(error))
    finally:
        ignore_signals()
        host.undo.close()
        reply(restored=host.errors)


if __name__ == "__main__":
    main()
