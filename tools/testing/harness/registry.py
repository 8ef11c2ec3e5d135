# SPDX-License-Identifier: GPL-2.0-only
"""The @test decorator, and finding the tests."""
import fnmatch
import importlib
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Mapping, Optional, Sequence, TypeVar

from .host import TESTING

Function = TypeVar("Function", bound=Callable[..., object])
# The shard of the tests that build whole kernels and root file systems.
PACKAGING = "packaging"


@dataclass(frozen=True)
class Needs:
    """Tests with equal needs share guests."""
    kernel: Optional[str]
    peer: Optional[str]
    memory: int
    cpus: int
    cmdline: str
    parallel: bool
    count_instructions: bool
    cards: Optional[str] = None


@dataclass(frozen=True)
class Test:
    name: str
    function: Callable[..., object]
    arguments: tuple[object, ...]
    needs: Needs
    provider: Optional[str]
    timeout: float
    fresh: bool
    soak: bool
    on_request: bool

    @property
    def shard(self) -> str:
        """Its part of the full suite."""
        return PACKAGING if self.on_request and not self.needs.kernel else self.name.split(".")[0]


_tests: list[Test] = []


def test(*, kernel: Optional[str] = "any", provider: Optional[str] = "ours",
         peer: Optional[str] = None, cases: Optional[Iterable[Any]] = None, timeout: float = 600,
         memory: int = 1536, cpus: int = 2, cmdline: str = "", fresh: bool = False,
         parallel: bool = False, count_instructions: bool = False, soak: bool = False,
         on_request: bool = False, cards: Optional[str] = None) -> Callable[[Function], Function]:
    """Register function(guest[, peer][, case]). With kernel=None it gets a log, not a guest."""
    def register(function: Function) -> Function:
        _, area, file = function.__module__.split(".")
        name = f"{area}.{file.removeprefix('test_')}.{function.__name__}"
        variants: dict[str, tuple[object, ...]] = {name: ()}
        if cases is not None:
            labelled = cases.items() if isinstance(cases, Mapping) else ((c, c) for c in cases)
            variants = {f"{name}[{label}]": (case,) for label, case in labelled}
        needs = Needs(kernel, peer, memory, cpus, cmdline, parallel, count_instructions, cards)
        _tests.extend(Test(name, function, arguments, needs, provider, timeout, fresh, soak,
                           on_request)
                      for name, arguments in variants.items())
        return function
    return register


def find(patterns: Sequence[str]) -> list[Test]:
    """The tests that match any pattern, as a substring or a glob; all without patterns."""
    for path in sorted((TESTING / "selftests").glob("*/test_*.py")):
        importlib.import_module(f"selftests.{path.parent.name}.{path.stem}")

    def matches(test: Test, pattern: str) -> bool:
        return pattern in test.name or fnmatch.fnmatchcase(test.name, pattern)

    for pattern in patterns:
        if not any(matches(test, pattern) for test in _tests):
            raise LookupError(f"no test matches '{pattern}'; --list shows them")
    return [test for test in _tests if not patterns or any(matches(test, p) for p in patterns)]
