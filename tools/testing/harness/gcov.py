# SPDX-License-Identifier: GPL-2.0-only
"""Line coverage of the suite, from the debug kernel's gcov."""
import collections
import json
import shutil
from contextlib import suppress
from pathlib import Path

from . import build
from .guest import Guest
from .host import BUILD, Kernel, host_run

DATA = BUILD / "coverage"
COUNTERS = "/sys/kernel/debug/gcov"

Lines = dict[int, int]


def objects() -> Path:
    return BUILD / build.suite_directory(Kernel.named("debug"))


def reset() -> None:
    shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir(parents=True)


def collect(guest: Guest) -> None:
    """Copy the guest's counters over its earlier ones: they include unloaded modules too."""
    directory = DATA / f"guest-{guest.share.parent.name}"
    for notes in objects().rglob("*.gcno"):
        counters = notes.with_suffix(".gcda")
        with suppress(FileNotFoundError):
            data = guest.read_bytes(f"{COUNTERS}{counters}")
            copy = directory / counters.relative_to(objects())
            copy.parent.mkdir(parents=True, exist_ok=True)
            if not copy.exists():
                copy.with_suffix(".gcno").symlink_to(notes)
            copy.write_bytes(data)


def line_counts(object_file: Path) -> dict[Path, Lines]:
    """How often each line of ours in this object ran, over all guests."""
    counts: dict[Path, Lines] = collections.defaultdict(lambda: collections.defaultdict(int))
    # gcov does not instrument assembly.
    if object_file.with_suffix(".S").exists():
        return counts
    name = object_file.relative_to(objects()).with_suffix(".gcda")
    # The .gcno file alone gives the lines of an object that never ran.
    for data in [object_file.with_suffix(".gcno"), *DATA.glob(f"guest*/{name}")]:
        output = host_run("gcov", "--json-format", "--stdout", data)
        for file in json.loads(output[output.index("{"):output.rindex("}") + 1])["files"]:
            source = Path(file["file"])
            if source.is_relative_to(objects() / "drivers"):
                for line in file["lines"]:
                    counts[source.relative_to(objects())][line["line_number"]] += line["count"]
    return counts


def report() -> None:
    """Print a line per module, and write every line that never ran to a file."""
    modules = build.suite_modules(Kernel.named("debug"))
    with open(DATA / "missed.txt", "w") as missed:
        for name in reversed(build.SUITE):
            lines: collections.Counter[tuple[Path, int]] = collections.Counter()
            for object_file in modules[name].with_suffix(".mod").read_text().splitlines():
                for source, counts in line_counts(objects() / object_file).items():
                    lines.update({(source, number): count for number, count in counts.items()})
            never = sorted(line for line, count in lines.items() if not count)
            missed.writelines(f"{source}:{number}: not run in {name}\n" for source, number in never)
            print(f"{name:12} {100 * (1 - len(never) / len(lines)):5.1f}% of {len(lines)} lines")
    print(f"The lines that never ran are in {missed.name}")
