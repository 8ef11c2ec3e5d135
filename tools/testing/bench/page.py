# SPDX-License-Identifier: GPL-2.0-only
"""The published figures.

performance.txt is their only record. Publishing reads its cells back, replaces those that were
measured, and writes the page, its chart and the README's table from the result.
"""
import re
from pathlib import Path

from harness import Failure

from . import chart, report
from .cases import CASES
from .figures import cost
from .report import Cells
from .sample import Results, Sample

TABLE = re.compile(r"^(=+ +=[= ]*)\n(?:.+\n)+", re.M)


def parse(text: str) -> Cells:
    """Refuse a cell that the tables have no place for, because publishing would drop it."""
    allowed = {case.name: report.columns(case) for case in CASES}
    cells: Cells = {}
    for table in TABLE.finditer(text):
        starts = [rule.start() for rule in re.finditer("=+", table[1])]
        headings, *rows = ([line[start:end].strip()
                            for start, end in zip(starts, [*starts[1:], len(line)])]
                           for line in table[0].splitlines() if not line.startswith("="))
        for name, *texts in rows:
            row = {heading: text for heading, text in zip(headings[1:], texts) if text}
            if unknown := [heading for heading in row if heading not in allowed.get(name, ())]:
                raise Failure(f"performance.txt has a cell for '{name}' under '{unknown[0]}', "
                              "which the benchmark does not measure")
            cells.setdefault(name, {}).update(row)
    return cells


def samples_of(cells: Cells) -> Results:
    """Rebuild the runs that ratios divide by: the costs, and TCP's goodput when it is alone."""
    results: Results = {}
    for case in CASES:
        for contender in case.contenders:
            text = cells.get(case.name, {}).get(contender, "")
            if not (found := re.search(r"[\d.]+", text)):
                continue
            value, finished = float(found[0]), not text.endswith("*")
            if report.TABLES[case.group].figures == (cost,):
                sample = Sample(contender, 1, 1000 * value, finished)
            elif (case.group, contender) == ("loss-beside-tcp", "tcp"):
                sample = Sample(contender, value, 8000 * case.size, finished)
            else:
                continue
            results.setdefault(case.name, {})[contender] = [sample]
    return results


def merge(cells: Cells, results: Results) -> Cells:
    fresh = report.cells_of(results, samples_of(cells))
    return {case.name: {**cells.get(case.name, {}), **fresh.get(case.name, {})}
            for case in CASES if (case.name in cells or case.name in fresh) and not case.on_request}


def write(cells: Cells, directory: Path) -> None:
    text = report.tables(cells)
    if chart.draw(cells, samples_of(cells), directory / "performance.svg"):
        text = f".. image:: performance.svg\n   :alt: A chart of the tables below\n\n{text}"
    (directory / "performance.txt").write_text(text)


def publish(results: Results, top: Path) -> None:
    if adjusted := [name for name, runs in results.items()
                    if any(samples[0].adjusted for samples in runs.values())]:
        raise Failure(f"{adjusted[0]} was measured with --set, so it cannot be published")
    directory, readme = top / "Documentation/infiniband", top / "README"
    cells = merge(parse((directory / "performance.txt").read_text()), results)
    write(cells, directory)
    readme.write_text(TABLE.sub(report.headlines(cells), readme.read_text(), count=1))
