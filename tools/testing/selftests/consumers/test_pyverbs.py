# SPDX-License-Identifier: GPL-2.0-only
"""rdma-core's own test suite, as python3-pyverbs ships it."""
import gzip
import re
from pathlib import Path

import pytest

SUITE = Path("/usr/share/doc/rdma-core/tests")
VENDOR_FILES = ("test_mlx5", "test_efa", "test_cuda")
# What needs hardware, or a call that rdma-core's rxe library does not pass to the kernel.
FAIR_SKIPS = ("doesn't have net interface", "Allocating dmabuf", "QP type 8", "Raw Packet QP",
              "XRCD", "Device memory", "Extended CQ", "Importing a device", "Parent Domain",
              "Rereg MR", "Advise MR")


def unpack(guest) -> None:
    guest.run("mkdir tests")
    for source in SUITE.glob("*.py*"):
        if not source.name.startswith(VENDOR_FILES):
            text = source.read_bytes()
            guest.write(f"/run/work/tests/{source.name.removesuffix('.gz')}",
                        gzip.decompress(text) if source.suffix == ".gz" else text)


@pytest.mark.parametrize("link", ["local", "udp"])
def test_suite(guest, link):
    """No failure, and no skip but for what a kernel cannot give the rxe library."""
    guest.run("ip link add d0 type veth peer name d1; ip address add 192.0.2.1/24 dev d0; "
              "ip link set d0 up; ip link set d1 up")
    end = guest.add_link("rxe0", "d0", "192.0.2.1")
    guest.write(f"/sys/class/infiniband/{end.dev}/shortcuts", int(link == "local"))
    guest.write("/proc/sys/vm/nr_hugepages", "16")
    guest.defer(lambda: guest.write("/proc/sys/vm/nr_hugepages", "0"))
    unpack(guest)
    result = guest.run(f"PYTHONPATH=. /usr/bin/python3 tests/run_tests.py -v --dev {end.dev} "
                       f"--gid {end.gid}", check=False, timeout=550)
    assert result.status == 0, result.err[result.err.find("=====") - 1:]
    skips = re.findall(r" \.\.\. skipped (.*)", result.err)
    assert not [skip for skip in skips if not any(fair in skip for fair in FAIR_SKIPS)], set(skips)
    assert len(re.findall(r" \.\.\. ok$", result.err, re.M)) >= 95
