# SPDX-License-Identifier: GPL-2.0-only
"""The driver's ICRC as a host program, on CPUs that the guests do not have."""
import pytest

from harness import kernel_source
from harness.host import BUILD, TESTING, host_run
from harness.kunit import Case

ENGINES = ["library", "avx", "vpclmul"]


def build(name, *arguments):
    directory = BUILD / name
    host_run("make", "-s", "-C", TESTING / "native", f"O={directory}",
             f"KERNEL_SOURCE={kernel_source()}", *arguments)
    return directory


def verdicts(*command):
    lines = [line.split() for line in host_run(*command).splitlines()]
    found = {words[1]: words[0] for words in lines if words[1].startswith("by_")}
    assert list(found) == [f"by_{engine}" for engine in ENGINES], lines
    return list(found.values())


def test_icrc(log, report_cases):
    """KUnit's cases with each engine of this CPU, and the benchmark's check of its contenders."""
    directory = build("native")
    log(host_run(directory / "icrc-bench", "-r", "1"))
    report_cases(Case(f"native.icrc.{engine}", verdict,
                      "the CPU lacks its instructions" if verdict == "skipped" else "")
                 for engine, verdict in zip(ENGINES, verdicts(directory / "icrc-test")))


@pytest.mark.on_request
@pytest.mark.parametrize("arch", ["aarch64", "s390x"])
def test_cross(arch):
    """With arm64's CRC instructions, and big-endian."""
    directory = build(f"native-{arch}", f"CROSS_COMPILE={arch}-linux-gnu-")
    assert verdicts(f"qemu-{arch}", directory / "icrc-test") == ["passed"] + 2 * ["skipped"]
    if arch == "aarch64":
        assert "CRC32X" in host_run(f"qemu-{arch}", directory / "icrc-bench", "-r", "1")
