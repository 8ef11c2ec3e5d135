# SPDX-License-Identifier: GPL-2.0-only
"""make install and the DKMS package."""
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import TOP, build
from harness.host import BUILD, JOBS, Kernel, host_run, prepare, suite_version
from harness.qemu import Hardware
from harness.session import booted
from harness.tour import Tour

from .debian_root import chroot, fresh_root

MAINLINE = "kernel/drivers/infiniband/sw/rxe"


def chosen(root, kernel, name):
    """The file that modprobe would load for this name or alias."""
    return host_run("modprobe", "-C", os.devnull, "-d", root, "-S", kernel.release,
                    "--show-depends", name).splitlines()[-1]


def test_takes_precedence():
    """Installed, ours answers to the names and to rdma link add's alias; removed, it does not."""
    kernel = Kernel.named("stock")
    build.suite_modules(kernel)
    with tempfile.TemporaryDirectory(prefix="a root ") as root:
        host_run("cp", "-rs", kernel.directory / "lib", root)
        shutil.copy(kernel.directory / "mainline/rdma_rxe.ko",
                    f"{root}/lib/modules/{kernel.release}/{MAINLINE}")
        variables = [f"KDIR={kernel.build}", f"INSTALL_MOD_PATH={root}"]
        host_run("env", *variables, TOP / "scripts/install.sh", "install",
                 cwd=BUILD / build.suite_directory(kernel))
        for name in ("rdma-link-rxe", *build.SUITE):
            assert "/updates/rxe-suite/" in chosen(root, kernel, name), name
            assert host_run("modinfo", "-b", root, "-k", kernel.release, "-F", "version",
                            name).strip() == suite_version()
        host_run("make", "uninstall", *variables)
        assert MAINLINE in chosen(root, kernel, "rdma-link-rxe")


def test_tools():
    """make install-tools gives working commands, and uninstall-tools leaves no file."""
    with tempfile.TemporaryDirectory(prefix="a prefix ") as prefix:
        host_run("make", "install-tools", f"PREFIX={prefix}")
        assert "unexport" in host_run(f"{prefix}/sbin/rnbdctl", "--help")
        assert "capture" in host_run(f"{prefix}/sbin/rxe", "--help")
        assert "nothing was checked" in host_run(f"{prefix}/sbin/rxe", "check", "--", "true")
        assert "--interval" in host_run(f"{prefix}/bin/rxe-doctor", "--help")
        assert "rnbd.conf.5.gz" in os.listdir(f"{prefix}/share/man/man5")
        completed = host_run("bash", "-c", '. "$0"; COMP_WORDS=("$1" map --ho) COMP_CWORD=2; '
                             '_rnbdctl "$1" --ho map; echo "${COMPREPLY[0]}"',
                             f"{prefix}/share/bash-completion/completions/rnbdctl",
                             f"{prefix}/sbin/rnbdctl")
        assert completed == "--hold-time\n", completed
        host_run("make", "uninstall-tools", f"PREFIX={prefix}")
        assert not host_run("find", prefix, "!", "-type", "d")


def use_then_remove(log, root, kernel, removal):
    with booted(Hardware(kernel, root=root), log) as guest:
        guest.run(["modprobe", "-a", "loop", "rnbd_server", "rnbd_client"])
        assert not guest.is_loaded("rdma_rxe"), "rdma link add must load it"
        tour = Tour(guest, log)
        net = tour.link()
        tour.pingpong(net)
        tour.block(net)
        for name in build.SUITE:
            guest.check_origin(name)
        guest.check_kernel_log()
    log(chroot(root, removal))
    assert MAINLINE in chosen(root, kernel, "rdma-link-rxe")
    assert not list((root / "usr/lib/modules").rglob("rnbd-*"))


def check_signatures(log, root, kernel):
    """What the manual says of Secure Boot, up to enrolling the key, which needs firmware."""
    serial = chroot(root, "openssl x509 -inform der -in /var/lib/dkms/mok.pub -noout -serial")
    for name in build.SUITE:
        key = host_run("modinfo", "-b", root, "-k", kernel.release, "-F", "sig_key", name)
        assert serial.strip() == f"serial={key.strip().replace(':', '')}", (name, key, serial)
    with booted(Hardware(kernel, root=root, cmdline="module.sig_enforce=1"), log) as guest:
        refusal = guest.run(["modprobe", "rdma_rxe"], check=False).err
        assert "Key was rejected by service" in refusal, refusal


@pytest.mark.on_request
def test_package(log):
    """The package, built from a clone, in a fresh Debian root."""
    kernel = Kernel.named("stock")
    with fresh_root() as root:
        log(chroot(root, "cd /root/rxe-suite; make deb; apt-get -y install ./build/*.deb; "
                         "rm -r /root/rxe-suite; rxe-doctor --help; man -w rxe-doctor; "
                         "rnbdctl --help; man -w rnbdctl rnbd.conf"))
        check_signatures(log, root, kernel)
        use_then_remove(log, root, kernel, "apt-get -y purge rxe-suite-dkms")
        assert not list((root / "usr/src").glob("rxe-suite*"))
        assert not (root / "usr/lib/rxe-suite").exists()


def check_installed(root, kernel, version):
    for name in build.SUITE:
        assert host_run("modinfo", "-b", root, "-k", kernel.release, "-F", "version",
                        name).strip() == version, name
    status, = chroot(root, "dkms status 2>/dev/null").splitlines()
    assert status.startswith(f"rxe-suite/{version.partition('-')[0]}, {kernel.release}"), status


@pytest.mark.on_request
def test_upgrade(log):
    """Today's package over the last release's leaves nothing of that one."""
    kernel, release = Kernel.named("stock"), prepare("release", "stock")
    old = host_run("modinfo", "-F", "version", release / "rdma_rxe.ko").strip()
    assert old != suite_version(), "raise the version"
    with fresh_root() as root:
        for top, version in ((release / "src", old), (TOP, suite_version())):
            deb = Path(host_run(top / "scripts/package/build-deb.sh", root / "root").strip())
            log(chroot(root, f"apt-get -y install /root/{deb.name}"))
            check_installed(root, kernel, version)
        assert len(list((root / "usr/src").glob("rxe-suite*"))) == 1
        assert not chroot(root, "dpkg --verify rxe-suite-dkms; rnbdctl --help >/dev/null")
        use_then_remove(log, root, kernel, "apt-get -y purge rxe-suite-dkms")


@pytest.mark.on_request
def test_lintian(log):
    with tempfile.TemporaryDirectory(prefix="a directory ") as directory:
        deb = host_run(TOP / "scripts/package/build-deb.sh", directory).strip()
        log(host_run("lintian", "--allow-root", "--fail-on", "error,warning", deb))


@pytest.mark.on_request
def test_rpm(log):
    """It has the deb's version and files, and its scripts install and remove the modules."""
    kernel, version = Kernel.named("stock"), suite_version()
    with fresh_root() as root:
        package = host_run(TOP / "scripts/package/build-rpm.sh", root / "a directory").strip()
        deb = host_run(TOP / "scripts/package/build-deb.sh", root / "root").strip()
        rpm = ["unshare", "--mount", "--net", "sh", "-c",
               'mount -t proc proc "$0/proc" && exec rpm --root "$0" --nodeps "$@"', root]
        log(host_run(*rpm, "--install", package))
        check_installed(root, kernel, version)
        names = re.findall(r" \./(\S+)", host_run("dpkg-deb", "--contents", deb))
        assert "usr/sbin/rnbdctl" in names
        for name in names:
            assert (root / name).exists() or re.search("/(changelog|copyright|lintian)", name), name
        chroot(root, "rnbdctl --help; rxe-doctor --help; man -w rnbd.conf")
        log(host_run(*rpm, "--erase", "rxe-suite-dkms"))
        assert MAINLINE in chosen(root, kernel, "rdma-link-rxe")
        assert not list(root.glob("usr/*/rxe-suite*"))


@pytest.mark.on_request
def test_from_clone(log):
    """make install from a clone, in a fresh Debian root."""
    kernel = Kernel.named("stock")
    make = f"make -j{JOBS} -C /root/rxe-suite KDIR=/lib/modules/{kernel.release}/build"
    with fresh_root() as root:
        output = chroot(root, f"{make} install")
        assert "warning" not in output.lower(), output
        use_then_remove(log, root, kernel, f"{make} uninstall")
