# SPDX-License-Identifier: GPL-2.0-only
"""Each check of "make lint"."""
from harness import TOP, test
from harness.host import host_run


@test(kernel=None, cost=60,
      cases=["licence", "checkpatch", "shellcheck", "flake8", "mypy", "sparse", "manual"])
def lint(log, check):
    log(host_run(TOP / "scripts/lint.sh", "--only", check))
