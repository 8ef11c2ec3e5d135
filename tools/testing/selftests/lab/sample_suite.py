# SPDX-License-Identifier: GPL-2.0-only
"""A small suite in a temporary directory, which pytest runs with the harness's plug-ins."""
import os
import shutil
import subprocess
import textwrap
from xml.etree import ElementTree

from harness.host import TESTING


class SampleSuite:
    def __init__(self, directory, log):
        self.directory = directory
        self.junit = directory / "junit.xml"
        self._log = log
        for name in ("conftest.py", "pytest.ini"):
            shutil.copy(TESTING / "selftests" / name, directory)

    def add(self, path, text):
        file = self.directory / path
        file.parent.mkdir(exist_ok=True)
        file.write_text("import pytest\n" + textwrap.dedent(text))

    def run(self, *options, status):
        """Returns the lines of its output."""
        result = subprocess.run(
            ["/usr/bin/pytest-3", "-o", "cache_dir=cache", f"--output={self.directory}",
             f"--junitxml={self.junit}", *options], cwd=self.directory, text=True,
            env={**os.environ, "PYTHONPATH": str(TESTING), "PYTEST_ADDOPTS": ""},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self._log(result.stdout)
        assert result.returncode == status, result.stdout
        return result.stdout.splitlines()

    def outcomes(self):
        """What the JUnit file says of each test."""
        return {case.get("name"): next((child.tag for child in case if child.tag != "properties"),
                                       "passed")
                for case in ElementTree.parse(self.junit).iter("testcase")}
