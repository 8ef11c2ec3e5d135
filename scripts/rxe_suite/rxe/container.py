# SPDX-License-Identifier: GPL-2.0-only
"""rxe hook: a Podman "precreate" hook that adds an RDMA device to a container's configuration."""
import argparse
import json
import os
import sys
import syslog
from pathlib import Path
from typing import Any

from ..errors import Error
from ..system import read, run
from .devices import NODES, choose, require_module, verbs_node
from .made import HINT
from .netns import NAMED
from .result import Result

UNLIMITED = (1 << 64) - 1
USE_THE_HOSTS = 'run "rxe up" as root, and give the container --network host'


def is_rootless() -> bool:
    """Rootless Podman also has UID 0, but inside a user namespace, so check the UID map too."""
    return os.geteuid() != 0 or read(Path("/proc/self/uid_map")).split()[2] != str((1 << 32) - 1)


def add_device(namespace: str) -> str:
    """Add a device in the namespace, unless it has one.

    The device is removed with the namespace, and the containers of a pod share it.
    """
    enter = ("nsenter", f"--net={namespace}")
    netdevs = [link for link in json.loads(run(*enter, "ip", "-json", "link", hint=HINT))
               if link["link_type"] == "ether"]
    if not netdevs:
        raise Error("the container has no Ethernet interface", "give it a network")
    name = f"rxe-{netdevs[0]['address']}".replace(":", "")
    if not verbs_node(name):
        run(*enter, "rdma", "link", "add", name, "type", "rxe", "netdev", netdevs[0]["ifname"],
            hint=HINT)
        if "exclusive" in run("rdma", "system", "show"):
            run("rdma", "dev", "set", name, "netns", os.path.relpath(namespace, NAMED), hint=HINT)
    return name


def devices_for(config: dict[str, Any]) -> list[str]:
    network = [each for each in config["linux"]["namespaces"] if each["type"] == "network"]
    if not network:
        return [device.name for device in choose(None)]
    if is_rootless():
        raise Error("the kernel lets only root add a device", USE_THE_HOSTS)
    if not network[0].get("path"):
        raise Error("the container's network does not exist yet, as with --userns or none",
                    USE_THE_HOSTS)
    for module in ("rdma_rxe", "rdma_ucm"):
        if not Path("/sys/module", module).exists():
            run("modprobe", module, hint="rxe-doctor")
    require_module()
    return [add_device(network[0]["path"])]


def grant(config: dict[str, Any], node: Path) -> None:
    number = node.stat().st_rdev
    device = {"type": "c", "major": os.major(number), "minor": os.minor(number)}
    present = config["linux"].setdefault("devices", [])
    if all(each["path"] != str(node) for each in present):
        present.append({**device, "path": str(node), "fileMode": 0o666})
    if not is_rootless():
        config["linux"].setdefault("resources", {}).setdefault("devices", []).append(
            {**device, "allow": True, "access": "rw"})


def add_rdma(config: dict[str, Any]) -> None:
    devices = devices_for(config)
    for node in (NODES / "rdma_cm", *filter(None, map(verbs_node, devices))):
        grant(config, node)
    process = config["process"]
    process.setdefault("env", []).append(f"RXE_DEVICE={devices[0]}")
    limits = process.setdefault("rlimits", [])
    if not is_rootless() and all(each["type"] != "RLIMIT_MEMLOCK" for each in limits):
        limits.append({"type": "RLIMIT_MEMLOCK", "soft": UNLIMITED, "hard": UNLIMITED})


def hook(args: argparse.Namespace) -> Result:
    try:
        config = json.load(sys.stdin)
        add_rdma(config)
    except (ValueError, LookupError, TypeError) as error:
        raise Error(f"this is not an OCI configuration: {error!r}", "man rxe") from error
    except Error as error:
        # Podman discards a hook's standard error, so log to syslog too.
        syslog.syslog(syslog.LOG_ERR, f"{error.message}; next: {error.hint}")
        raise
    return Result(config, json.dumps(config))
