# SPDX-License-Identifier: GPL-2.0-only
"""The benchmark's command line."""
import argparse
import dataclasses
import fnmatch
import itertools
import json
import sys
from typing import Callable, Optional

from harness import Failure, build
from harness.guest import Guest
from harness.host import BUILD, TOP, Kernel, prepare
from harness.qemu import Hardware
from harness.session import booted
from harness.topology import Net

from . import hosts, measure, page, report, stalls, turns
from .cases import CASES, FAMILIES, TIME, Case
from .figures import time_over_tcp
from .profile import Profiler
from .sample import Results, Sample

OUTPUT = BUILD / "bench"
CONTENDERS = list(dict.fromkeys(name for case in CASES for name in case.runs))
# The cases of these groups are short, so they share one network for each contender.
MATRICES = ("requests", "local-queue", "cpus")

Run = tuple[Case, str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Measure ours against mainline, siw and TCP.")
    add = parser.add_argument
    add("patterns", nargs="*", metavar="CASE", help="a case's name, a glob, or a group")
    add("-l", "--list", action="store_true", help="list the cases and their groups")
    add("-v", "--verbose", action="store_true", help="show commands and our counters")
    add("--only", action="append", choices=CONTENDERS,
        help=f"measure this contender, or with '{TIME}' the column time/TCP; repeatable")
    add("--set", action="append", default=[], metavar="NAME=NUMBER",
        help="change size, or another setting of the load generator, in every case")
    add("--profile", nargs="?", type=int, const=40, metavar="LINES",
        help="show the instructions per message of each kernel function")
    add("--keep", action="store_true", help="report the earlier results of other runs too")
    add("--publish", action="store_true",
        help="put the measured cells in the manual and the README, and keep the others")
    add("--report", action="store_true", help="measure nothing, and use the earlier results")
    add("--hosts", metavar='"SERVER CLIENT"', help="measure between two real hosts, through ssh")
    add("--addresses", metavar='"SERVER CLIENT"',
        help="their IP addresses on the network to measure, if ssh uses another")
    options = parser.parse_args()
    if options.publish and options.set:
        parser.error("figures measured with --set cannot be published")
    if options.hosts is not None and (options.publish or options.report or options.keep or
                                      options.profile):
        parser.error("--hosts only prints a table")
    if options.addresses and options.hosts is None:
        parser.error("--addresses needs --hosts")
    return options


def select(patterns: list[str], settings: list[str]) -> list[Case]:
    names: set[Optional[str]] = set()
    if not patterns:
        names = {case.name for case in CASES if not case.on_request}
    for pattern in patterns:
        found = [case for case in CASES if case.group in FAMILIES.get(pattern, (pattern,)) or
                 fnmatch.fnmatchcase(case.name, pattern)]
        if not found:
            raise Failure(f"no case matches '{pattern}'; --list shows them")
        names |= {name for case in found for name in (case.name, case.base)}
    try:
        changes = {name: int(value) for name, value in (text.split("=") for text in settings)}
    except ValueError:
        raise Failure("--set takes NAME=NUMBER") from None
    return [dataclasses.replace(case, size=changes.get("size", case.size),
                                settings={**case.settings, **changes})
            for case in CASES if case.name in names]


def logger(options: argparse.Namespace) -> Callable[[str], None]:
    def log(text: str) -> None:
        if options.verbose:
            print(text)
    return log


def is_wanted(contender: str, options: argparse.Namespace) -> bool:
    """The profiler slows the emulator down, so nothing is timed beside it."""
    return contender in (options.only or CONTENDERS) and not (contender == TIME and options.profile)


def runs_of(cases: list[Case], options: argparse.Namespace) -> list[Run]:
    """Sort the runs of a matrix by contender, so that neighbours can share a network."""
    runs = []
    for group, members in itertools.groupby(cases, lambda case: case.group):
        found = [(case, contender) for case in members for contender in case.runs
                 if is_wanted(contender, options)]
        if group in MATRICES:
            found.sort(key=lambda run: CONTENDERS.index(run[1]))
        runs += found
    return runs


def shares_network(run: Run, other: Run) -> bool:
    first, second = ((case.group, case.shaper, contender) for case, contender in (run, other))
    return first == second and run[0].group in MATRICES


def record(results: Results, run: Run, samples: list[Sample], options: argparse.Namespace) -> None:
    case, contender = run
    samples[0].adjusted = bool(options.set)
    results.setdefault(case.name, {})[contender] = samples
    save(results)
    figures = [f"{report.number(sample.ns / 1000 / max(sample.messages, 1))} us"
               for sample in samples if sample.ns]
    figures += [f"{name} {value:g}" for name, value in samples[0].figures.items()]
    if contender == TIME:
        figures = [f"{report.number(time_over_tcp(results, case, TIME))} of TCP's",
                   *(figures if options.verbose else ())]
    print(f"{case.name} {contender}: {', '.join(figures)}", flush=True)
    if options.verbose:
        print({name: count for name, count in samples[0].counters.items() if count})


def failure(run: Run, error: Exception) -> str:
    name = f"{run[0].name} {run[1]}"
    print(f"{name} failed: {error}", flush=True)
    return name


@dataclasses.dataclass
class Plugins:
    profiler: Optional[Profiler] = None
    timer: Optional[turns.CpuTimer] = None

    def qemu_options(self) -> tuple[str, ...]:
        return tuple(word for plugin in (self.profiler, self.timer) if plugin
                     for word in plugin.qemu_options)


def sample_run(guest: Guest, net: Net, run: Run, plugins: Plugins) -> list[Sample]:
    case, contender = run
    if contender == TIME:
        assert plugins.timer
        return turns.alternate(guest, net, case, plugins.timer)
    samples = measure.measure(guest, net, case, contender)
    if plugins.profiler and case.card:
        samples[0].ns = plugins.profiler.instructions()
    if plugins.profiler and case.group != "registration":
        plugins.profiler.show(guest, max(1, sum(sample.messages for sample in samples)))
    return samples


def run_next(guest: Guest, runs: list[Run], options: argparse.Namespace, plugins: Plugins,
             results: Results) -> None:
    """Take runs from the list while they share a network. One that fails stays on the list."""
    net, more = measure.network(guest, *runs[0]), True
    while more:
        samples = sample_run(guest, net, runs[0], plugins)
        more = len(runs) > 1 and shares_network(runs[0], runs[1])
        if more:
            guest.check_kernel_log()
        else:
            guest.release()
            guest.finish()
        record(results, runs.pop(0), samples, options)


def run_in_guest(hardware: Hardware, runs: list[Run], options: argparse.Namespace,
                 plugins: Plugins, results: Results) -> list[str]:
    """Return the names of the runs that failed. A new guest is booted after each failure."""
    hardware = dataclasses.replace(hardware, extra=plugins.qemu_options())
    failed = []
    while runs:
        try:
            with booted(hardware, logger(options)) as guest:
                while runs:
                    run_next(guest, runs, options, plugins, results)
        except (Failure, OSError) as error:
            failed.append(failure(runs.pop(0), error))
    return failed


def run_in_pairs(cases: list[Case], options: argparse.Namespace, results: Results) -> list[str]:
    failed = []
    for run in runs_of(cases, options):
        try:
            record(results, run, stalls.measure(*run, logger(options)), options)
        except (Failure, OSError) as error:
            failed.append(failure(run, error))
    return failed


def save(results: Results) -> None:
    (OUTPUT / "results.json").write_text(json.dumps(results, default=dataclasses.asdict))


def load() -> Results:
    path = OUTPUT / "results.json"
    return {case: {contender: [Sample(**sample) for sample in samples]
                   for contender, samples in runs.items()}
            for case, runs in json.loads(path.read_text()).items()} if path.exists() else {}


def run_counted(kernel: Kernel, cases: list[Case], options: argparse.Namespace,
                results: Results) -> list[str]:
    """Boot one guest for each kind of card. Timed runs never share a guest with the profiler."""
    guests: dict[tuple[Optional[str], bool], list[Run]] = {}
    for case, contender in runs_of(cases, options):
        profiled = bool(options.profile or case.card) and contender != TIME
        guests.setdefault((case.card, profiled), []).append((case, contender))
    failed = []
    for (card, profiled), runs in guests.items():
        timed = any(contender == TIME for _, contender in runs)
        plugins = Plugins(Profiler(OUTPUT, options.profile) if profiled else None,
                          turns.CpuTimer(OUTPUT) if timed else None)
        # The watchdogs are off, because the guest's clock races ahead while it waits for the host.
        hardware = Hardware(kernel, 3072, 1, "sysctl.kernel.hung_task_timeout_secs=0 nowatchdog",
                            count_instructions=True, cards=card)
        failed += run_in_guest(hardware, runs, options, plugins, results)
    return failed


def run_emulated(cases: list[Case], options: argparse.Namespace, results: Results) -> list[str]:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    kernel = Kernel.named("stock")
    build.suite_modules(kernel)
    build.programs()
    prepare("mainline", "stock")
    counted = [case for case in cases if not case.by_wall_clock]
    paired = [case for case in cases if case.topology == "connect"]
    timed = [case for case in cases if case not in counted + paired]
    failed = run_counted(kernel, counted, options, results)
    failed += run_in_guest(Hardware(kernel, cards="virtio_net"), runs_of(timed, options), options,
                           Plugins(), results)
    return failed + run_in_pairs(paired, options, results)


def show(results: Results, publish: bool) -> None:
    cells = report.cells_of(results)
    print(f"\n{report.tables(cells)}")
    OUTPUT.mkdir(parents=True, exist_ok=True)
    page.write(cells, OUTPUT)
    print(f"The tables are in {OUTPUT}")
    if publish:
        page.publish(results, TOP)
        print("The manual and the README have these figures now")


def main() -> None:
    options = parse_arguments()
    try:
        cases = select(options.patterns, options.set)
        if options.list:
            print(report.layout([["case", "group"], *([case.name, case.group] for case in cases)]))
        elif options.hosts is not None:
            hosts.run(options.hosts, options.addresses, cases, options.only or [])
        elif options.report:
            show(load(), options.publish)
        else:
            results = load() if options.keep else {}
            failed = run_emulated(cases, options, results)
            show(results, options.publish)
            if failed:
                raise Failure(f"failed: {', '.join(failed)}")
    except Failure as error:
        sys.exit(str(error))
