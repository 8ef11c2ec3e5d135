# SPDX-License-Identifier: GPL-2.0-only
"""Draws the chart of costs relative to TCP, and of goodput under loss."""
from pathlib import Path
from typing import Any, Optional

from .cases import CASES
from .figures import computed, over_tcp
from .report import HEADLINES, Cells, number
from .sample import Results

COLOURS = {"ours": "#0072b2", "mainline": "#999999", "siw": "#e69f00", "tcp": "#009e73",
           "nvme-tcp": "#009e73"}
BAR = 0.21


def bars(axes: Any, rows: dict[str, dict[str, Optional[float]]], title: str) -> None:
    for row, values in enumerate(rows.values()):
        for place, contender in enumerate(name for name in COLOURS if name in values):
            value = values[contender]
            if value is None:
                continue
            axes.barh(row + (place - 1.5) * BAR, value, BAR, color=COLOURS[contender],
                      label="TCP, or NVMe over TCP" if "tcp" in contender else contender)
            axes.text(value, row + (place - 1.5) * BAR, f" {number(value)}", va="center", size=7)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.invert_yaxis()
    axes.set_title(title, size=10)
    axes.spines[["top", "right"]].set_visible(False)


def draw(cells: Cells, results: Results, path: Path) -> bool:
    """The results give the costs. Returns False if there is nothing to draw."""
    costs = {case.name: {name: computed(over_tcp, results, case, name)
                         for name in results[case.name]} for case in CASES
             if case.name in HEADLINES.values() and computed(over_tcp, results, case, "ours")}
    losses = {case.name: {name: None if "-" in text else float(text.rstrip("*"))
                          for name, text in cells[case.name].items()} for case in CASES
              if case.group == "loss" and case.name != case.base and case.name in cells}
    if not costs:
        return False

    from matplotlib import figure, rcParams
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rxe-suite"})
    chart = figure.Figure(figsize=(10, 7), layout="constrained")
    left, right = chart.subplots(1, 2, width_ratios=(3, 2))
    bars(left, costs, "Instructions, as a multiple of TCP's")
    bars(right, losses, "Percent of own lossless goodput")
    handles, labels = left.get_legend_handles_labels()
    legend = dict(zip(labels, handles))
    left.legend(legend.values(), legend.keys(), loc="lower right", frameon=False)
    chart.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
    return True
