# SPDX-License-Identifier: GPL-2.0-only
"""Kernels that cannot be had are imitated, far enough to compile against them."""
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import TOP, Failure, build
from harness.host import BUILD, Kernel, host_run
from harness.qemu import Hardware
from harness.session import booted
from harness.tour import Tour

from .interfaces import CHANGES, of_release

MIXTURES = {
    **{f"6.{minor}": of_release((6, minor)) for minor in (6, 8, 10, 11, 14, 17)},
    "7.0": of_release((7, 0)),
    # Ubuntu's has half of a later change.
    "7.0.14": of_release((7, 0), "NO_TUNNEL_SETUP_SOCKET"),
}


class Headers:
    """The stock kernel's, with some changes."""

    def __init__(self, directory, changes):
        self.kernel, self.directory = Kernel.named("stock"), Path(directory)
        build.suite_modules(self.kernel)
        self.suite = BUILD / build.suite_directory(self.kernel)
        self.original, = self.kernel.directory.glob("usr/src/*-common/include")
        for header, pattern, replacement in (edit for each in changes for edit in each.edits):
            path = self.directory / header
            text = (path if path.exists() else self.original / header).read_text()
            text, count = re.subn(pattern, replacement, text)
            assert count, (header, pattern)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def compiler(self, source):
        """kbuild's command for it, but with these headers first, and without its output."""
        saved = (self.suite / source).with_name(f".{source.stem}.o.cmd").read_text()
        words = shlex.split(re.search(r":= (.*) -c -o ", saved)[1])
        words[words.index(f"{self.suite}/probes.h")] = f"{self.directory}/probes.h"
        return [words[0], f"-I{self.directory}", f"-iquote{self.original}/trace/stages",
                *(word for word in words[1:] if not word.startswith("-Wp,-MMD"))]

    def probe(self):
        (self.directory / "probes.h").write_text("")
        command = self.compiler(Path("drivers/infiniband/sw/rxe/main.c"))
        out = host_run(TOP / "scripts/compat/probe.sh", TOP / "scripts/compat/probes.c",
                       *(word for word in command if not re.match("-W(error|extra)$", word)),
                       cwd=self.kernel.build)
        (self.directory / "probes.h").write_text(out)
        return set(re.findall(r"#define RXE_(\w+)", out))

    def compile(self, source):
        host_run(*self.compiler(source), "-fsyntax-only", TOP / source, cwd=self.kernel.build)


def probed(changes):
    with tempfile.TemporaryDirectory() as directory:
        return Headers(directory, changes).probe()


def test_a_probe_for_each_interface():
    """A change on its own turns its probe, and no other."""
    unchanged = probed([])
    for change in CHANGES:
        assert probed([change]) ^ unchanged == set(change.probes.split()), change


def affected_sources():
    """Those with a name that the compatibility header defines or declares."""
    compat = (TOP / "scripts/compat/rxe_suite_compat.h").read_text()
    names = re.findall(r"^#define (\w+)|^static inline .*?(\w+)\(", compat, re.M)
    words = {"".join(name) for name in names} - {"pr_fmt"}
    paths = [path for path in sorted(TOP.glob("drivers/**/*.c"))
             if "test" not in str(path.relative_to(TOP)) and not path.name.endswith(".mod.c")]
    return [path.relative_to(TOP) for path in paths
            if re.search(r"\b(%s|CREATE_TRACE_POINTS)\b" % "|".join(
                word for word in words if not word.startswith("IB_")), path.read_text())]


@pytest.mark.parametrize("changes", MIXTURES.values(), ids=MIXTURES)
def test_mixture(log, changes):
    """The drivers compile without a warning against the interfaces of this release."""
    with tempfile.TemporaryDirectory() as directory:
        headers = Headers(directory, changes)
        log(" ".join(sorted(headers.probe())))
        sources = affected_sources()
        assert Path("drivers/block/rnbd/clt-disk.c") in sources
        for source in sources:
            headers.compile(source)


def without_guards():
    """A copy of Debian's 6.1, which got them as a backport, as if it had not."""
    real, copy = Kernel.named("6.1"), BUILD / "kernels/without-guards"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(real.directory, copy, symlinks=True, ignore=shutil.ignore_patterns("snapshots"))
    common, = copy.glob("usr/src/*-common")
    (copy / "build/Makefile").write_text(f"include {common}/Makefile\n"
                                         "KBUILD_CFLAGS += -Wdeclaration-after-statement\n")
    (common / "include/linux/cleanup.h").unlink()
    uses = (r"^#include <linux/cleanup.h>|^DEFINE_(FREE|CLASS|(LOCK_)?GUARD\w*)\(.*(\n[ \t].*)*|"
            r"scoped_guard\(RSEQ_EVENT_GUARD\)")
    for header in common.glob("include/linux/**/*.h"):
        text, count = re.subn(uses, "", header.read_text("latin-1"), flags=re.M)
        if count:
            header.write_text(text, "latin-1")
    return Kernel(copy.name, copy)


@pytest.mark.on_request
def test_own_guards(log):
    """6.2 to 6.4 have no linux/cleanup.h. The modules build with ours, and pass the demo."""
    kernel = without_guards()
    included = build.suite_modules(kernel)["rdma_rxe"].with_name(".main.o.cmd").read_text()
    assert "-common/include/rdma/ib_verbs.h" in included
    assert "-common/include/linux/cleanup.h" not in included
    with booted(Hardware(kernel), log) as guest:
        guest.begin("ours", timeout=1800)
        Tour(guest, log).run()
        guest.release()
        guest.finish()


def planned(*options):
    """What kbuild says and would compile, if the stock kernel had these options."""
    kernel = Kernel.named("stock")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "Kbuild").write_text((TOP / "Kbuild").read_text() + "$(error $(obj-m))\n")
        try:
            build.make_modules(kernel, Path(directory), *options)
        except Failure as failure:
            return str(failure)


def test_missing_options():
    """The option is named, and only what needs it is left out."""
    assert "rxe/ drivers/infiniband/ulp/rtrs/ drivers/block/rnbd/." in planned()
    assert "*** rdma_rxe needs a kernel with CONFIG_INFINIBAND CONFIG_NET_UDP_TUNNEL." in \
        planned("CONFIG_INFINIBAND=", "CONFIG_NET_UDP_TUNNEL=")
    assert "*** rdma_rxe needs a kernel with CONFIG_NETDEVICES." in planned("CONFIG_NETDEVICES=")
    out = planned("CONFIG_INFINIBAND_ADDR_TRANS=")
    assert "they need a kernel with CONFIG_INFINIBAND_ADDR_TRANS\n" in out and "sw/rxe/." in out
    assert "sw/rxe/." in planned("PROVIDER_ONLY=1")
