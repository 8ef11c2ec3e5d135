# SPDX-License-Identifier: GPL-2.0-only
"""The page of recipes, run as it stands."""
import re
import textwrap
from pathlib import Path

import pytest

from harness import TOP
from harness.host import prepare

from .test_cluster import compile_allreduce
from .util import RXE

# By title: what the recipe prints, and the bytes that a device must have sent for it.
RECIPES = {"UCX": (r"^Final: +50 ", 1000000), "MPI": ("rank 1 on rxe-b .* 0 wrong", 65536),
           "libfabric": (r"^64k +10 +=10 ", 655360), "NVMe over Fabrics": ("^identical", 1 << 20),
           "NFS": ("^identical", 1 << 20), "SMC-R": ("^True", 1 << 20)}


def scripts():
    page = (TOP / "Documentation/admin-guide/recipes.rst").read_text()
    return {title: textwrap.dedent(script) for title, script in
            re.findall(r"^(\w.*)\n=+\n\n(?:.+\n)*.*::\n\n((?:(?:  .*)?\n)+)", page, re.M)
            if title != "Recipes"}


@pytest.mark.kernel("stock")
@pytest.mark.machine(parallel=True)
@pytest.mark.fresh
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("title", [
    pytest.param(title, id=title.split()[0].lower()) for title in RECIPES])
def test_recipe(guest, title):
    """It prints its result, and the data has gone through a device."""
    assert list(scripts()) == list(RECIPES)
    if title == "MPI":
        compile_allreduce("openmpi", guest.share / "allreduce")
        guest.run(["cp", guest.share / "allreduce", "."])
    elif title == "NFS":
        # As installing the package would, without starting its services on the host.
        nfs = prepare("nfs")
        guest.run(f"""cp -a {nfs}/sbin/* {nfs}/usr/sbin/* /usr/sbin
                      cp -a {nfs}/usr/lib/x86_64-linux-gnu /usr/lib
                      mkdir -p /var/lib/nfs; touch /var/lib/nfs/etab /etc/exports""")
        guest.defer("rpc.nfsd 0")
    elif title.startswith("NVMe"):
        guest.defer("rm /sys/kernel/config/nvmet/ports/1/subsystems/demo")
    guest.defer([RXE, "down"])

    printed, least = RECIPES[title]
    out = guest.run(f"PATH={RXE.parent}:{Path(__file__).parent}/extra:$PATH\n{scripts()[title]}",
                    timeout=900).out
    assert re.search(printed, out, re.M), out
    assert max(int(guest.read(f"/sys/class/infiniband/{name}/ports/1/hw_counters/sent_bytes"))
               for name in guest.listdir("/sys/class/infiniband")) >= least
