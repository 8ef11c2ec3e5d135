# SPDX-License-Identifier: GPL-2.0-only
"""A plan is the list of steps that make the kernel match the configuration file."""
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Callable, Iterator

from ..errors import Error


@dataclass(frozen=True)
class Step:
    action: str
    kind: str
    name: str
    # Performs the step. It may return a detail to show to the user.
    run: Callable[[], object]


@dataclass
class Outcome:
    changes: list[dict[str, str]] = field(default_factory=list)
    errors: list[Error] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        self.changes += other.changes
        self.errors += other.errors


@dataclass
class Plan:
    steps: list[Step] = field(default_factory=list)
    # The errors of the entries for which no step could be planned.
    problems: list[Error] = field(default_factory=list)

    def add(self, action: str, kind: str, name: str, run: Callable[[], object]) -> None:
        self.steps.append(Step(action, kind, name, run))

    @contextmanager
    def entry(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self.problems.append(error)

    def carry_out(self, despite_problems: bool = False, dry_run: bool = False) -> Outcome:
        """Run the steps. A step that fails does not stop the others."""
        outcome = Outcome(errors=list(self.problems))
        for step in self.steps if despite_problems or not self.problems else ():
            try:
                detail = None if dry_run else step.run()
            except Error as error:
                outcome.errors.append(error)
            else:
                outcome.changes.append({"action": step.action, "kind": step.kind,
                                        "name": step.name, "detail": str(detail or "")})
        return outcome
