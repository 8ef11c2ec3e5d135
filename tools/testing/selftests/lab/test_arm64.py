# SPDX-License-Identifier: GPL-2.0-only
"""Debian's arm64 kernels and programs, with 4 KiB and 16 KiB pages, beside an x86 peer."""
import pytest

from harness.tour import Tour

from ..verbs import conformance
from . import test_interop


def check(guest, peer, page_kib):
    assert guest.run(["uname", "-m"]).out == "aarch64\n"
    assert peer.run(["uname", "-m"]).out == "x86_64\n"
    assert f"KernelPageSize: {page_kib} kB" in " ".join(guest.read("/proc/self/smaps").split())
    test_interop.test_verbs(guest, peer, "client" if page_kib == 4 else "server")
    guest.run(["rdma", "link", "del", "rxe0"])

    Tour(guest, guest.log).run()
    conformance.run(guest, ("-a", "rxe0", "-b", "rxe1"), "data/mtu_1024/*", "data/sges/*",
                    "datagram/*", "queues/*", "regions/*", "windows/*")


@pytest.mark.kernel("arm64")
@pytest.mark.peer("mainline")
@pytest.mark.timeout(1800)
def test_small_pages(guest, peer):
    check(guest, peer, 4)


@pytest.mark.kernel("arm64-16k")
@pytest.mark.peer("mainline")
@pytest.mark.timeout(1800)
def test_large_pages(guest, peer):
    check(guest, peer, 16)
