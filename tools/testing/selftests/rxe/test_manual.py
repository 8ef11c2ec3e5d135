# SPDX-License-Identifier: GPL-2.0-only
"""The page "Testing your RDMA program", typed as it stands."""
import re
import textwrap

import pytest

from harness import TOP, wait_until
from harness.host import host_run

from ..doctor.test_manual import shape
from .util import RXE, end

COMMAND = re.compile(r"^  # (.*)\n((?:  (?!#).*\n)*)", re.M)
# A reader types more slowly than a QP gets stuck.
QUESTIONS = ("rxe why", "dmesg")


@pytest.mark.kernel("stock")
@pytest.mark.machine(parallel=True)
def test_testing_programs(guest):
    """Each command works, and prints the lines that the page shows."""
    page = (TOP / "Documentation/admin-guide/testing-programs.rst").read_text()
    guest.write("/run/work/pingpong", textwrap.dedent(re.search(r"  #!/bin/sh\n(.+\n)+", page)[0]))
    guest.run("chmod +x pingpong")

    def missing(command, shown):
        if command.startswith("tshark"):
            # It takes a minute to start under emulation.
            guest.run(["cp", "pingpong.pcap", guest.share])
            printed = host_run(*command.split(), cwd=guest.share)
        else:
            printed = guest.run(f"PATH={RXE.parent}:$PATH; {command} 2>&1", check=False).out
        return [(line, printed) for line in shown.splitlines()
                if shape(line.replace(",", "")) not in shape(printed.replace(",", ""))]

    steps = COMMAND.findall(page)
    assert {command.split()[1] for command, _ in steps if command.startswith("rxe ")} == \
        {"up", "down", "why", "top", "fault", "strict", "capture"}
    for command, shown in steps:
        if command.endswith("&"):
            job = guest.start(command[:-1])
        elif command == "kill %1":
            end(job)
        elif command.startswith(QUESTIONS):
            wait_until(lambda: not missing(command, shown), f"the answer to {command}")
        else:
            assert shown and not missing(command, shown), command
