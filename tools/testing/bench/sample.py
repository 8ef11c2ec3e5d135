# SPDX-License-Identifier: GPL-2.0-only
"""The result of a run, and the parser of a load generator's output."""
import re
from dataclasses import dataclass, field

from harness import Failure


@dataclass
class Sample:
    """One flow's result. In a guest that counts instructions, ns is also their number."""
    transport: str
    messages: float
    ns: float
    finished: bool = True
    # The fields below describe the whole run, and are set only in its first sample.
    counters: dict[str, int] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)
    # Whether --set changed the case.
    adjusted: bool = False


# The keys are the case's name and then the contender's.
Results = dict[str, dict[str, list[Sample]]]


def parse_samples(output: str) -> list[Sample]:
    samples = [Sample(transport, int(messages), int(ns), finished == "1")
               for transport, messages, ns, finished in
               re.findall(r"^(\w+) messages=(\d+) ns=(\d+) finished=(\d)$", output, re.M)]
    if not samples:
        raise Failure(f"no result in: {output}")
    samples[0].figures = {name: float(value)
                          for name, value in re.findall(r"^(\w+)=([\d.]+)$", output, re.M)}
    return samples
