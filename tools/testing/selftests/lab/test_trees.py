# SPDX-License-Identifier: GPL-2.0-only
"""The suite inside a kernel source tree, for this machine and for others."""
import functools
import re
import shutil

import pytest

from harness import TOP, kernel_source
from harness.build import SUITE, module_name
from harness.host import BUILD, JOBS, SYSTEM_PATH, TESTING, Kernel, host_run, prepare
from harness.qemu import Hardware
from harness.session import booted
from harness.tour import Tour

WORK = BUILD / "trees" / "linux"
DRIVERS = ["drivers/infiniband/sw/rxe/", "drivers/infiniband/ulp/rtrs/", "drivers/block/rnbd/"]
CONFIGS = TESTING / "configs"
MINIMAL = ["IPV6", "INFINIBAND_ON_DEMAND_PAGING", "FTRACE", "DYNAMIC_DEBUG", "NETFILTER",
           "CONFIGFS_FS", "KEYS", "DEBUG_FS"]


@functools.cache
def tree():
    if not WORK.exists():
        WORK.parent.mkdir(parents=True, exist_ok=True)
        host_run("cp", "-a", kernel_source(), WORK)
    host_run(TOP / "scripts/install-in-tree.sh", WORK)
    return WORK


def options(*names):
    return [line for name in names for line in (CONFIGS / name).read_text().splitlines()
            if line.startswith("CONFIG_")]


def make(directory, *arguments):
    output = host_run("make", "-s", f"-j{JOBS}", "-C", tree(), f"O={directory}", *arguments)
    assert "warning" not in output.lower(), output


def compile_drivers(name, wanted, *arguments):
    """Compile only our directories, with W=1, and return the build's directory."""
    directory = WORK.parent / name
    directory.mkdir(parents=True, exist_ok=True)
    (directory / ".config").write_text("\n".join(wanted) + "\n")
    make(directory, *arguments, "olddefconfig")
    enabled = [line for line in (directory / ".config").read_text().splitlines()
               if line.startswith("CONFIG_")]
    for line in wanted:
        assert f"{line[:-1]}y" not in enabled if line.endswith("=n") else line in enabled, line
    make(directory, *arguments, "W=1", *DRIVERS)
    return directory


def as_modules(*names):
    return options(*names) + [line.replace("=y", "=m") for line in options("suite.config")]


def check_modules(directory):
    built = {module_name(line) for path in DRIVERS
             for line in (directory / path / "modules.order").read_text().splitlines()}
    assert built >= set(SUITE), built


def run_kunit(log, arch, configs, *arguments):
    """kunit.py builds a whole kernel with the suite built in, and boots it."""
    directory, qemu = WORK.parent / f"kunit-{arch}", prepare("qemu") / "usr"
    path = f"{qemu}/bin:{SYSTEM_PATH}" if arch == "x86_64" else SYSTEM_PATH
    output = host_run("env", f"PATH={path}", "tools/testing/kunit/kunit.py", "run",
                      f"--arch={arch}", f"--build_dir={directory}", f"--jobs={JOBS}",
                      "--timeout=1200", "--qemu_args=-accel tcg -nic none",
                      *(f"--kunitconfig={CONFIGS / name}" for name in configs), *arguments,
                      cwd=tree())
    log(output)
    assert "warning:" not in output, output
    for driver in ("rxe", "rtrs", "rnbd"):
        assert re.search(rf"== \[PASSED\] {driver}", output), f"no suite of {driver}\n{output}"
    return directory


@pytest.mark.on_request
@pytest.mark.parametrize("without", [[], MINIMAL], ids=["full", "minimal"])
def test_in_tree_modules(without):
    """As modules, with and without the options that the suite can use."""
    wanted = as_modules("base.config", *([] if without else ["guest.config"]))
    check_modules(compile_drivers(f"modules-{len(without)}",
                                  wanted + [f"CONFIG_{name}=n" for name in without]))


@pytest.mark.on_request
def test_in_tree_built_in(log):
    """kunit.py finds our suites, and the same kernel passes the demo's checks."""
    directory = run_kunit(log, "x86_64", ["base.config", "suite.config", "guest.config"],
                          f"--qemu_args=-L {prepare('qemu')}/usr/share/qemu")
    kernel = WORK.parent / "built-in"
    shutil.rmtree(kernel, ignore_errors=True)
    make(directory, f"INSTALL_MOD_PATH={kernel}", "modules_install")
    shutil.copy(directory / "arch/x86/boot/bzImage", kernel / "vmlinuz")
    with booted(Hardware(Kernel("built-in", kernel), cmdline="kunit.enable=0"), log) as guest:
        assert guest.read("/proc/modules") == ""
        Tour(guest, log).run()
        guest.check_kernel_log()


@pytest.mark.on_request
def test_in_tree_kselftest(log):
    """The tree's drivers pass a test in a guest, and kselftest prints the result in KTAP."""
    def kselftest(pattern):
        log(out := host_run("make", "-s", "-C", tree(), f"O={directory}", "kselftest",
                            "TARGETS=rxe-suite", f"T={pattern}", "KERNEL=stock"))
        return out

    directory = WORK.parent / "kselftest"
    make(directory, "allnoconfig")
    assert ("# KTAP version 1\n# 1..1\n# ok 1 verbs.conformance.suite[states]\n"
            "ok 1 selftests: rxe-suite:") in kselftest("verbs.conformance.suite[states]")
    assert "\nnot ok 1 selftests: rxe-suite:" in kselftest("no_such_test")
    assert "\nTARGETS += rxe-suite\n" in (tree() / "tools/testing/selftests/Makefile").read_text()


@pytest.mark.on_request
def test_cross_arm64():
    """With 64 KiB pages."""
    wanted = as_modules("base.config", "guest.config") + ["CONFIG_ARM64_64K_PAGES=y"]
    check_modules(compile_drivers("arm64", wanted, "ARCH=arm64",
                                  "CROSS_COMPILE=aarch64-linux-gnu-"))


@pytest.mark.on_request
def test_cross_s390x(log):
    """Big-endian, and KUnit passes there."""
    run_kunit(log, "s390", ["base.config", "suite.config"], "--cross_compile=s390x-linux-gnu-")
