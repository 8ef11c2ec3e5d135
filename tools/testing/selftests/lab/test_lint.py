# SPDX-License-Identifier: GPL-2.0-only
"""Each check of "make lint"."""
from harness import TOP, test
from harness.host import host_run


@test(kernel=None,
      cases=["licence", "checkpatch", "shellcheck", "flake8", "mypy", "sparse", "manual"])
def lint(log, check):
    # The other core has a test of its own.
    log(host_run("env", "JOBS=1", TOP / "scripts/lint.sh", "--only", check))
