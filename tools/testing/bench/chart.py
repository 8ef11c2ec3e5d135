# SPDX-License-Identifier: GPL-2.0-only
"""The chart: the cost of each case beside TCP's, and goodput under loss."""
from pathlib import Path
from typing import Any

from .cases import CASES, Case
from .figures import Figure, computed, over_tcp, share_of_base
from .report import HEADLINES, number
from .sample import Results

COLOURS = {"ours": "#0072b2", "mainline": "#999999", "siw": "#e69f00", "tcp": "#009e73",
           "nvme-tcp": "#009e73"}
BAR = 0.21


def bars(axes: Any, results: Results, cases: list[Case], figure: Figure, title: str) -> None:
    for row, case in enumerate(cases):
        for place, contender in enumerate(name for name in COLOURS if name in results[case.name]):
            value = computed(figure, results, case, contender)
            if value is None:
                continue
            axes.barh(row + (place - 1.5) * BAR, value, BAR, color=COLOURS[contender],
                      label="TCP, or NVMe over TCP" if "tcp" in contender else contender)
            axes.text(value, row + (place - 1.5) * BAR, f" {number(value)}", va="center", size=7)
    axes.set_yticks(range(len(cases)), [case.name for case in cases])
    axes.invert_yaxis()
    axes.set_title(title, size=10)
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: Results, path: Path) -> bool:
    """False if these results hold nothing to draw."""
    measured = [case for case in CASES if case.name in results]
    costs = [case for case in measured
             if case.name in HEADLINES.values() and computed(over_tcp, results, case, "ours")]
    losses = [case for case in measured if case.group == "loss" and case.name != case.base
              and results[case.name].keys() <= results.get(str(case.base), {}).keys()]
    if not costs:
        return False

    from matplotlib import figure, rcParams
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rxe-suite"})
    chart = figure.Figure(figsize=(10, 7), layout="constrained")
    left, right = chart.subplots(1, 2, width_ratios=(3, 2))
    bars(left, results, costs, over_tcp, "Instructions, as a multiple of TCP's")
    bars(right, results, losses, share_of_base, "Percent of own lossless goodput")
    handles, labels = left.get_legend_handles_labels()
    legend = dict(zip(labels, handles))
    left.legend(legend.values(), legend.keys(), loc="lower right", frameon=False)
    chart.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
    return True
