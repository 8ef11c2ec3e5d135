# SPDX-License-Identifier: GPL-2.0-only
"""What install-in-tree.sh leaves in a kernel tree. test_trees.py compiles it."""
import functools
import re
import shutil
import tempfile
from pathlib import Path

from harness import TOP, Failure, kernel_source
from harness.host import host_run

DRIVERS = ("drivers/infiniband/sw/rxe", "drivers/infiniband/ulp/rtrs", "drivers/block/rnbd")
# The script reads no other file of the tree, and MAINTAINERS names the last.
SKELETON = ("Makefile", "MAINTAINERS", "drivers/infiniband/Kconfig", "include/linux/blkdev.h",
            "include/linux/spinlock.h", "include/linux/workqueue.h",
            "Documentation/infiniband/index.rst", "tools/testing/selftests/Makefile",
            "include/uapi/rdma/rdma_user_rxe.h")

# Members that only their own subsystem uses.
PRIVATE = ("bitmap_tags", "shared_tags", "static_rqs", "bd_device", "bd_holder", "bd_openers",
           "state_in_sysfs", "state_initialized", "port_data", "poll_ctx", "sk_prot_creator",
           "_refcount", "sender_cpu", "memory.max")
# A sender chooses a packet's XPS queue through this member, as AF_PACKET does. There is no helper.
EXCEPTIONS = {"rxe: sender_cpu"}


def skeleton(directory):
    for name in SKELETON:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kernel_source() / name, directory / name)
    return directory


def install(tree):
    host_run(TOP / "scripts/install-in-tree.sh", tree)


@functools.cache
def installed_code():
    """Maps the name of each installed source file, header and Makefile to its code."""
    with tempfile.TemporaryDirectory() as directory:
        tree = skeleton(Path(directory))
        install(tree)
        files = {str(path.relative_to(tree)): path for name in (*DRIVERS, "include")
                 for path in (tree / name).rglob("*") if path.is_file()}
        assert all(f"{name}/Makefile" in files for name in DRIVERS)
        return {name: re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.S)
                for name, path in files.items() if name not in SKELETON}


def uses(pattern):
    return [(name, found) for name, code in installed_code().items()
            for found in re.findall(pattern, code)]


def test_no_compatibility_code():
    """No installed file is, includes or uses a part of the compatibility layer."""
    assert not [name for name in installed_code() if "compat" in name]
    probes = re.findall(r"^(?:PROBE|TAKEN)\((\w+)", (TOP / "scripts/compat/probes.c").read_text(),
                        re.M)
    assert "NO_BDEV_FILE" in probes
    assert not uses(rf"\bRXE_(?:{'|'.join(probes)}|SUITE_BLOCK)\b|(?i:rxe_(?:suite_)?compat)|"
                    r"LINUX_VERSION|KERNEL_VERSION")


def test_no_file_of_proc():
    """Only RNBD's server opens files. rnbd.identity.reload_needs_no_proc runs it without one."""
    openers = {name for name, _ in uses(r"\b(?:filp_open|file_open_root|kernel_read\w*)\(")}
    assert openers == {"drivers/block/rnbd/srv-identity.c", "drivers/block/rnbd/srv-store.c"}
    assert not [name for name, _ in uses(r'"/proc\b') if name.startswith("drivers/block/")]


def test_no_private_members():
    members = "|".join(map(re.escape, PRIVATE))
    found = uses(rf"(?:(?<=->)|(?<=\.))(?:{members})\b|\bmm->owner\b")
    assert {f"{'rxe' if '/rxe/' in name else name}: {member}"
            for name, member in found if "/tests/" not in name} == EXCEPTIONS


def entries(file):
    return {text.partition("\n")[0]: text.strip() for text in file.read_text().split("\n\n")}


def test_maintainers():
    """Our three entries replace the tree's, also when installed twice, and name real files."""
    ours = {title: text for title, text in entries(TOP / "MAINTAINERS").items() if "\nF:\t" in text}
    with tempfile.TemporaryDirectory() as directory:
        tree = skeleton(Path(directory))
        before = entries(tree / "MAINTAINERS")
        assert len(ours) == 3 and ours.keys() <= before.keys()
        for _ in range(2):
            install(tree)
            assert entries(tree / "MAINTAINERS") == {**before, **ours}
        for pattern in re.findall(r"^F:\t(.*)", "\n".join(ours.values()), re.M):
            assert list(tree.glob(pattern.rstrip("/"))), pattern


def test_early_6_12_is_refused():
    """The script names the missing interface, and leaves the tree as it was."""
    with tempfile.TemporaryDirectory() as directory:
        tree = skeleton(Path(directory))
        (tree / "include/linux/workqueue.h").write_text("")
        try:
            install(tree)
        except Failure as failure:
            assert "lacks WQ_PERCPU" in str(failure)
        assert not (tree / "drivers/block").exists()
