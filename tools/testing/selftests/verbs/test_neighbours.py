# SPDX-License-Identifier: GPL-2.0-only
"""An ordinary user in a small cgroup, beside a bystander."""
import pytest

from harness import wait_until
from harness.guest import Guest

from . import conformance
from .conformance import between


@pytest.mark.kernel("stock")
def test_objects(guest: Guest) -> None:
    """Each kind is charged, and refused past the limit. A sanitizer would distort the sizes."""
    conformance.run(guest, between(guest.wire()), "neighbours/objects/*", "neighbours/contexts")


def test_rdma_cgroup(guest: Guest) -> None:
    """Each kind counts against hca_object."""
    conformance.run(guest, between(guest.wire()), "neighbours/rdma_cgroup/*")


def test_page_tables(guest: Guest) -> None:
    """What an on-demand fault allocates is charged, and the fault is refused past the limit."""
    conformance.run(guest, between(guest.wire()), "neighbours/page_tables/*",
                    "neighbours/fault_threads_are_charged")


# The endless RNR retries of hundreds of QPs take all of an emulated debug kernel's time.
@pytest.mark.parametrize("case", [
    pytest.param("one_process", marks=pytest.mark.kernel("stock")),
    pytest.param("many_processes", marks=pytest.mark.kernel("stock")),
    "one_process_without_retries", "many_processes_without_retries"])
def test_stuck_faults(guest: Guest, case: str) -> None:
    """Faults on a frozen file system hold a few threads, and delay nobody else's faults."""
    conformance.run(guest, between(guest.wire()) + conformance.scratch_file_system(guest),
                    f"neighbours/stuck_faults/{case}")
    # That fails while a file is open for writing.
    wait_until(lambda: not guest.run("mount -o remount,ro scratch", check=False).status,
               "the faults to let go of their processes' memory")


@pytest.mark.kernel("stock")
@pytest.mark.machine(count_instructions=True, cpus=1)
def test_many_groups(guest: Guest) -> None:
    """A datagram costs the same however many multicast groups the device has joined."""
    conformance.run(guest, (*between(guest.wire()), "-P", "5"), "scale/timed/multicast_*")
