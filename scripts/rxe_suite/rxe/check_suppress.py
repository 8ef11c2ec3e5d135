# SPDX-License-Identifier: GPL-2.0-only
"""Suppression files. Each line is CHECK:PATTERN, as in those of the other sanitizers."""
import errno
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Optional

from ..errors import Error, explained
from .check_library import SOURCE
from .check_log import ERRORS, NOTES, Finding, name_frames

BUILT_IN = SOURCE / "default.supp"
MAX_SIZE = 1 << 20


@dataclass(frozen=True)
class Rule:
    check: str
    # The pattern, split at each "*".
    parts: list[str]

    def matches_text(self, text: str) -> bool:
        first, *rest = self.parts
        if not rest or not text.startswith(first):
            return text == first
        position = len(first)
        for part in rest[:-1]:
            position = text.find(part, position)
            if position < 0:
                return False
            position += len(part)
        return text[position:].endswith(rest[-1])

    def matches(self, names: Iterable[Optional[str]]) -> bool:
        """Match each name in full, without its directory, and without its C++ arguments."""
        return any(self.matches_text(form) for name in names if name
                   for form in (name, os.path.basename(name), name.partition("(")[0]))


def read_rules(path: Path) -> list[Rule]:
    with explained("cannot read the suppressions", {
            errno.ENOENT: (f"there is no {path}", "check what follows --suppressions"),
            errno.EISDIR: (f"{path} is a directory", "name a file")}), open(path, "rb") as file:
        content = file.read(MAX_SIZE + 1)
    if len(content) > MAX_SIZE:
        raise Error(f"{path} is larger than 1 MiB", "check what follows --suppressions")
    if b"\0" in content:
        raise Error(f"{path} is not UTF-8 text", "save it as UTF-8")
    rules = []
    for number, line in enumerate(content.decode("utf-8-sig", "surrogateescape").splitlines(), 1):
        text = re.split(r"(?:^|\s)#", line)[0].strip()
        if not text:
            continue
        check, _, pattern = (part.strip() for part in text.partition(":"))
        if not pattern:
            raise Error(f"{path}:{number}: expected CHECK:PATTERN, not {text!r}",
                        "write a line such as buffer_freed:my_function")
        if check.lower() not in ("*", *ERRORS, *NOTES):
            raise Error(f"{path}:{number}: there is no check {check!r}", "man rxe-check")
        rules.append(Rule(check.lower(), pattern.strip("\"'").split("*")))
    return rules


def apply_once(findings: list[Finding], rules: list[Rule]) -> list[Finding]:
    """Suppress matching findings. Return the others for which a rule with their check exists."""
    left = []
    for finding in findings:
        names = {finding.program, *(name for stack in finding.stacks for frame in stack.frames
                                    for name in (frame.function, frame.file, frame.module))}
        for_check = [rule for rule in rules if rule.check in ("*", finding.check)]
        if any(rule.matches(names) for rule in for_check):
            finding.level = "suppressed"
        elif for_check:
            left.append(finding)
    return left


def apply_rules(findings: list[Finding], rules: list[Rule]) -> None:
    """Match programs and libraries first, because resolving function names is slow."""
    left = apply_once(findings, rules)
    name_frames(left)
    apply_once(left, rules)
