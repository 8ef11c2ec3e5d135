# SPDX-License-Identifier: GPL-2.0-only
"""The pytest plug-ins that run tests in guests. selftests/conftest.py loads them.

With pytest-xdist, every worker process collects all the tests, runs some of them, and sends
its reports to the controller process, which prints them. Without it, one process does both.
"""
from typing import Callable, TypeVar

import pytest

Hook = TypeVar("Hook", bound=Callable[..., object])


def hookimpl(**options: bool) -> Callable[[Hook], Hook]:
    """pytest.hookimpl with a type, which Debian's version of it lacks."""
    decorator: Callable[[Hook], Hook] = pytest.hookimpl(**options)
    return decorator


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def runs_tests(config: pytest.Config) -> bool:
    """False in xdist's controller, and when the tests are only listed."""
    return not config.pluginmanager.has_plugin("dsession") and not config.option.collectonly
