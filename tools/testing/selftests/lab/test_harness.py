# SPDX-License-Identifier: GPL-2.0-only
"""The harness's plug-ins: selection, order, verdicts and resuming. None of these boots a guest."""
import json
import subprocess

import pytest

from harness.host import TESTING, host_run
from harness.plugins import order
from harness.plugins.resume import fingerprint
from harness.plugins.selection import PACKAGING, Plan
from harness.rig import Needs

from .sample_suite import SampleSuite

PRINT_PLANS = """
import json
from harness.plugins.selection import PLAN

def pytest_collection_finish(session):
    plans = [item.stash[PLAN] for item in session.items]
    print("plans", json.dumps([(plan.name, plan.kernel, plan.last) for plan in plans]))
"""


@pytest.fixture
def suite(tmp_path, log):
    return SampleSuite(tmp_path, log)


def test_gate(tmp_path):
    """Each of its tests runs once, on the kernel of its section, and the demo is the last."""
    def plans(*options):
        out = host_run("env", f"PYTHONPATH={tmp_path}:{TESTING}", "pytest-3", "-p", "print_plans",
                       TESTING / "selftests", "--collect-only", "-qq", "--gate", *options)
        return json.loads(out.partition("plans ")[2].splitlines()[0])

    (tmp_path / "print_plans.py").write_text(PRINT_PLANS)
    tests = plans()
    kernels = {name: kernel for name, kernel, _ in tests}
    assert len(kernels) == len(tests)
    assert [name for name, _, last in tests if last] == ["lab.demo.on_stock"]
    assert kernels["verbs.conformance.paging"] == "debug"
    assert kernels["consumers.pyverbs.suite[local]"] == "stock"
    quick = {name: kernel for name, kernel, _ in plans("--kernel=stock")}
    assert (quick["verbs.conformance.paging"], quick["lab.kunit.suites"]) == ("stock", "debug")


def test_schedule():
    """The longest goes first, tests share a guest, and none is booted for a scrap of work."""
    def groups(seconds):
        plans = [Plan(name, PACKAGING if name == "package" else "a",
                      Needs(kernel) if kernel != "host" else None, last=name == "demo")
                 for name, (kernel, _) in seconds.items()]
        durations = {name: dict([entry]) for name, entry in seconds.items()}
        return [[plan.name for plan in group] for group in order.groups(plans, durations, 2)]

    assert groups({"short": ("debug", 5), "long": ("debug", 90), "other": ("stock", 60)}) == [
        ["long", "short"], ["other"]]
    assert groups({"one": ("debug", 90), "two": ("debug", 80)}) == [["one"], ["two"]]
    assert groups({"demo": ("host", 99), "package": ("host", 99), "lint": ("host", 1)}) == [
        ["lint"], ["package"], ["demo"]]


def test_verdicts(suite):
    """Each way to fail counts once, in the totals, in the JUnit file and in KTAP."""
    suite.add("area/test_file.py", """
        import time
        from harness.kunit import Case

        @pytest.fixture
        def bad_cleanup():
            yield
            raise OSError

        def test_passes():
            pass

        def test_skips():
            pytest.skip("no such CPU")

        def test_cleanup_fails(bad_cleanup):
            pass

        @pytest.mark.timeout(0.1)
        def test_hangs():
            time.sleep(600)

        def test_cases(report_cases):
            report_cases([Case("good", "passed"), Case("bad", "failed", "1 is not 2"),
                          Case("absent", "skipped", "no such engine")])

        @pytest.mark.on_request
        def test_not_asked_for():
            raise AssertionError
        """)
    lines = suite.run("-n2", "-v", status=1)
    assert lines[-1] == "2 passed, 4 failed, 2 skipped"
    assert suite.outcomes() == {
        "test_passes": "passed", "test_skips": "skipped", "test_cleanup_fails": "error",
        "test_hangs": "failure", "test_cases": "failure",
        "good": "passed", "bad": "failure", "absent": "skipped"}
    for text in ("no such CPU", "no such engine", "1 is not 2", "Timeout >0.1s"):
        assert any(text in line for line in lines), text

    ktap = subprocess.check_output([TESTING / "kselftest/junit-to-ktap", suite.junit], text=True)
    results = [line.split() for line in ktap.splitlines() if not line.startswith("#")]
    assert results[:2] == [["KTAP", "version", "1"], ["1..8"]]
    assert {words[-1] for words in results if words[0] == "not"} == {
        f"area.file.{name}" for name in ("cleanup_fails", "hangs", "cases", "cases/bad")}
    assert " area.file.cases/absent # SKIP no such engine\n" in ktap

    assert suite.run("-n2", "--name=area.*.misspelt", status=1)[-1] == "0 passed, 1 failed"


def test_shards_resume_and_add_up(suite):
    """A second run has only what is left, and the first one's failure stays in the verdict."""
    def run(*options, status):
        (ran := suite.directory / "ran").write_text("")
        return suite.run(*options, status=status)[-3:], sorted(ran.read_text().split())

    start = """
        import os
        from harness.kunit import Case

        @pytest.fixture(autouse=True)
        def note(request):
            with open("ran", "a") as file:
                print(request.node.name, file=file)
        """
    suite.add("one/test_first.py", start + """
        def test_good(report_cases):
            report_cases([Case("part", "skipped", "why")])

        def test_bad():
            assert os.path.exists("fixed")
        """)
    suite.add("two/test_second.py", start + """
        def test_other():
            pass
        """)
    assert run("--full", "one", status=1) == (
        ["shard one        1 passed, 1 failed, 1 skipped",
         "shard two        0 passed, 0 failed; 1 of its 1 tests are still to run",
         "1 passed, 1 failed, 1 skipped"], ["test_bad", "test_good"])

    (suite.directory / "fixed").touch()
    lines, ran = run("-n2", "--full", status=1)
    assert (lines[-1], ran) == ("2 passed, 1 failed, 1 skipped", ["test_other"])
    assert suite.outcomes()["test_bad"] == "failure"

    lines, ran = run("--restart", "--full", "one", status=0)
    assert (lines[-1], ran) == ("3 passed, 0 failed, 1 skipped", ["test_bad", "test_good"])


def test_results_are_of_one_source(tmp_path):
    """Any change to a source file starts the full suite again. What a build leaves does not."""
    host_run("git", "init", "--quiet", cwd=tmp_path)
    (tmp_path / ".gitignore").write_text("*.o\n")
    (tmp_path / "a.c").write_text("1")
    before = fingerprint(tmp_path)
    (tmp_path / "a.o").write_text("1")
    assert fingerprint(tmp_path) == before
    (tmp_path / "a.c").write_text("2")
    assert fingerprint(tmp_path) != before
