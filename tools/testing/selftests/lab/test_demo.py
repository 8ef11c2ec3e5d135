# SPDX-License-Identifier: GPL-2.0-only
"""The steps of "make demo", on each supported kernel."""
import pytest

from harness.host import TESTING, host_run, suite_version
from harness.tour import Tour


def test_on_stock(log):
    """The program itself. It has run our modules if it shows their version."""
    log(out := host_run(TESTING / "demo"))
    assert f"/sys/module/rdma_rxe/version\n{suite_version()}\n" in out
    assert out.endswith("Every step worked, and the kernel reported no fault.\n")


@pytest.mark.kernel("rt")
def test_on_preempt_rt(guest):
    assert guest.read("/sys/kernel/realtime") == "1\n"
    Tour(guest, guest.log).run()


@pytest.mark.kernel("cloud")
def test_on_cloud(guest):
    assert "-cloud-" in guest.read("/proc/version")
    Tour(guest, guest.log).run()


@pytest.mark.kernel("6.1")
def test_on_6_1(guest):
    Tour(guest, guest.log).run()


@pytest.mark.kernel("7.2")
def test_on_7_2(guest):
    Tour(guest, guest.log).run()


@pytest.mark.kernel("7.3")
def test_on_7_3(guest):
    Tour(guest, guest.log).run()


@pytest.mark.kernel("7.3-rt")
def test_on_7_3_preempt_rt(guest):
    """Softirqs can preempt each other there, which irq_poll does not survive."""
    assert " PREEMPT_RT " in guest.read("/proc/version")
    Tour(guest, guest.log).run()
