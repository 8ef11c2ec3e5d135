# SPDX-License-Identifier: GPL-2.0-only
"""Asks libibverbs which devices it shows to programs."""
import ctypes
import os
import shutil
from typing import Optional

# For each package manager, the command that installs rdma-core's rxe provider and its file in /etc.
INSTALL = {
    "apt-get": "apt-get install --reinstall -o Dpkg::Options::=--force-confmiss libibverbs1 "
               "ibverbs-providers",
    "dnf": "dnf install libibverbs && dnf reinstall libibverbs",
    "zypper": "zypper install --force libibverbs",
    "pacman": "pacman -S rdma-core",
    "apk": "apk add rdma-core"}


def install_command() -> str:
    return next((command for tool, command in INSTALL.items() if shutil.which(tool)),
                "INSTALL rdma-core")


def listed_devices() -> Optional[list[str]]:
    """Return the device names, or None if libibverbs is missing. Its warnings are discarded."""
    try:
        verbs = ctypes.CDLL("libibverbs.so.1")
    except OSError:
        return None
    verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
    verbs.ibv_get_device_name.restype = ctypes.c_char_p
    count, stderr = ctypes.c_int(), os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    devices = verbs.ibv_get_device_list(ctypes.byref(count))
    os.dup2(stderr, 2)
    os.close(stderr)
    return [os.fsdecode(verbs.ibv_get_device_name(ctypes.c_void_p(devices[index])))
            for index in range(count.value)]
