# SPDX-License-Identifier: GPL-2.0-only
"""The checks that the harness makes on every guest can fail, and a failure spoils no later test."""
from .sample_suite import SampleSuite

LEAKING_MODULE = """
#include <linux/module.h>
#include <linux/slab.h>

static void *volatile pointer;

static int __init leak(void)
{
    for (int i = 0; i < 16; i++)
        pointer = kzalloc(4096, GFP_KERNEL);
    return 0;
}

static void __exit leave(void)
{
}

module_init(leak);
module_exit(leave);
MODULE_DESCRIPTION("Leaks memory");
MODULE_LICENSE("GPL");
"""


def test_failures(tmp_path, log):
    """Tests share a guest until one fails: by a kernel warning, a hang or a crash."""
    suite = SampleSuite(tmp_path, log)
    suite.add("area/test_file.py", """
        pytestmark = pytest.mark.kernel("stock")

        def test_leaves_a_file(guest):
            guest.write("/run/mark", "")
            guest.skipped["part"] = "not today"

        def test_skips(guest):
            pytest.skip("not here")

        def test_shares(guest):
            assert guest.exists("/run/mark")

        def test_warns(guest):
            guest.write("/dev/kmsg", "WARNING: planted\\n")

        def test_has_a_new_guest(guest):
            assert not guest.exists("/run/mark")

        @pytest.mark.timeout(1)
        def test_hangs(guest):
            guest.run(["sleep", "200"])

        def test_crashes(guest):
            guest.write("/proc/sysrq-trigger", "c")
        """)
    # Tests without a recorded duration keep their order.
    out = "\n".join(suite.run(status=1))
    assert suite.outcomes() == {
        "test_leaves_a_file": "passed", "part": "skipped", "test_skips": "skipped",
        "test_shares": "passed", "test_warns": "error", "test_has_a_new_guest": "passed",
        "test_hangs": "failure", "test_crashes": "failure"}
    assert "WARNING: planted" in out and "Kernel panic" in out
    assert "Show Blocked State" in (tmp_path / "logs/area.file.hangs.log").read_text()


def test_leak(tmp_path, log):
    """The scan follows a guest's last test, and its report names every test that ran there."""
    (tmp_path / "leak.c").write_text(LEAKING_MODULE)
    (tmp_path / "Kbuild").write_text("obj-m := leak.o\n")
    suite = SampleSuite(tmp_path, log)
    suite.add("area/test_file.py", """
        from pathlib import Path
        from harness import build_external

        def test_leaks(guest):
            sources = {name: Path.cwd() / name for name in ("leak.c", "Kbuild")}
            guest.insmod(build_external(guest.kernel, "leak", sources) / "leak.ko")

        def test_follows(guest):
            pass
        """)
    lines = suite.run(status=1)
    assert any("unreferenced object" in line for line in lines)
    assert any("after: area.file.leaks" in line for line in lines)
    assert lines[-1] == "1 passed, 1 failed"
