# SPDX-License-Identifier: GPL-2.0-only
"""The results of "rxe check", as text, JSON and JUnit XML."""
import os
import shlex
from dataclasses import asdict, dataclass
from typing import Any
from xml.etree import ElementTree

from ..text import printable
from .check_log import Finding, Frame, name_frames
from .result import counted, lines

# The same exit statuses as ThreadSanitizer and timeout(1).
FOUND_ERRORS = 66
TIMED_OUT = 124


@dataclass
class Run:
    seed: int
    command_status: int
    timed_out: bool
    seconds: float
    findings: list[Finding]
    processes: int
    worst_case: bool

    def at(self, level: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == level]

    @property
    def status(self) -> int:
        return FOUND_ERRORS if self.at("error") else \
            TIMED_OUT if self.timed_out else self.command_status


def frame_text(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.file else f"({frame.module}+{frame.offset:#x})"
    return f"{frame.function} {place}" if frame.function else place


def headline(finding: Finding) -> str:
    return f"rxe check: {finding.level}: {finding.check} in " \
        f"{os.path.basename(finding.program)}[{finding.pid}]: {finding.message}"


def with_stacks(findings: list[Finding]) -> list[str]:
    name_frames(findings)
    text = []
    for finding in findings:
        text.append(headline(finding))
        for stack in finding.stacks:
            text.append(f"  {stack.title}:")
            text += [f"    #{depth} {frame_text(frame)}"
                     for depth, frame in enumerate(stack.frames)]
    return text


def summary(runs: list[Run]) -> list[str]:
    last = runs[-1]
    text = f"{counted(len(last.at('error')), 'error')}, {counted(len(last.at('note')), 'note')}"
    if last.at("suppressed"):
        text += f", {len(last.at('suppressed')):,} suppressed"
    text += f" in {last.processes:,} process{'es' * (last.processes != 1)}"
    if last.at("note") or last.at("suppressed"):
        text += " (--notes shows all)"
    found = [text if last.processes else
             "nothing was checked: no process has called ibv_open_device by dynamic linking"]
    if last.timed_out:
        found.append(f"the command was killed after {last.seconds:.0f} s")
    elif last.command_status:
        found.append(f"the command ended with status {last.command_status}")
    if last.status and last.worst_case:
        found.append(f"seed {last.seed} fails; repeat it with --seed {last.seed}")
    elif len(runs) > 1 and not last.status:
        found.append(f"{len(runs):,} runs have passed" + (
            f", with the seeds {runs[0].seed} to {last.seed}" if last.worst_case else
            "; the device has no worst case, so their seeds made no difference"))
    return [f"rxe check: {line}" for line in found]


def as_json(command: list[str], runs: list[Run]) -> dict[str, Any]:
    name_frames([finding for run in runs for finding in run.findings])
    return {"command": command, "status": runs[-1].status, "runs": [
        {"seed": run.seed, "worst_case": run.worst_case, "processes": run.processes,
         "command_status": run.command_status, "timed_out": run.timed_out, "findings": [
             {"level": finding.level, "check": finding.check, "message": finding.message,
              "pid": finding.pid, "program": finding.program,
              "stacks": list(map(asdict, finding.stacks))} for finding in run.findings]}
        for run in runs]}


def as_junit(command: list[str], runs: list[Run]) -> bytes:
    """Format the runs as JUnit XML, with one test case per run."""
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name="rxe check", tests=str(len(runs)),
                                   failures=str(sum(bool(run.status) for run in runs)), errors="0")
    for run in runs:
        case = ElementTree.SubElement(suite, "testcase", classname="rxe check",
                                      name=printable(f"{shlex.join(command)} [seed {run.seed}]"),
                                      time=f"{run.seconds:.3f}")
        if run.status:
            errors = run.at("error")
            failure = ElementTree.SubElement(
                case, "failure", type=errors[0].check if errors else "command",
                message=printable(errors[0].message if errors else f"status {run.status}"))
            failure.text = lines(with_stacks(errors) + summary([run]))
        if run.at("note"):
            ElementTree.SubElement(case, "system-err").text = lines(map(headline, run.at("note")))
    return bytes(ElementTree.tostring(suites, encoding="utf-8", xml_declaration=True)) + b"\n"
