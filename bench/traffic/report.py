"""The results as a file, as tables in the manual, and as a chart."""

from itertools import groupby
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from msgspec import Struct

from bench.traffic.blocks import replace_blocks
from bench.traffic.live import Outcome
from bench.traffic.scenes import BALANCED, Finding, Row

OUR_COLOUR, OTHER_COLOUR, _OVERLOAD = "#0b6bcb", "#9aa4af", "#c4321c"
_TOO_HOT = 1.5


class Results(Struct):
    machine: str = ""
    rows: list[Row] = []
    findings: dict[str, list[Finding]] = {}
    loop: dict[str, dict[str, Outcome]] = {}  # by setup, then by scene


def write_tables(results: Results, page: Path) -> None:
    replace_blocks(page, {"matrix": _matrix(results), "scenes": _scenes(results)})


def _matrix(results: Results) -> list[str]:
    lines = [
        f"Measured on {results.machine}.",
        "",
        "| Pods | Demand | Method | Cross-zone | Hottest pod | `plan` said | Optimum |",
        "|---|---|---|---:|---:|---:|---:|",
    ]
    for case, rows in groupby(results.rows, lambda row: (row.layout, row.demand)):
        for index, row in enumerate(rows):
            ours = row.method == BALANCED
            figures = (row.method, f"{row.cross_zone:.1%}", f"{row.hottest_pod:.2f}")
            cells = [
                *(("", "") if index else case),
                *(f"**{figure}**" if ours else figure for figure in figures),
                "{:.1%}, {:.2f}".format(*row.planned) if row.planned else "",
                f"{row.optimum:.1%}" if ours else "",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return lines


def _scenes(results: Results) -> list[str]:
    findings = (each for scene in results.findings.values() for each in scene)
    return ["| Run | Measured |", "|---|---|", *(f"| {f.what} | {f.measured} |" for f in findings)]


def draw(results: Results, path: Path) -> None:
    """Two ways for a zone to be thin: few pods, or much demand."""
    cases = {
        "Few pods in one zone: 1, 5 and 6 pods, equal demand": ("1/5/6", "equal"),
        "Much demand in one zone: 4 pods each, demand 70/20/10": ("4/4/4", "70/20/10"),
    }
    # Text stays text, and equal results give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10}):
        figure = Figure(figsize=(8.6, 4.6), layout="constrained")
        for part, (title, case) in zip(figure.subfigures(2), cases.items(), strict=True):
            part.suptitle(title, fontweight="bold")
            rows = [row for row in results.rows if (row.layout, row.demand) == case]
            _panels(*part.subplots(1, 2, sharey=True), rows)
        figure.savefig(path, metadata={"Date": None})


def _panels(left: Axes, right: Axes, rows: list[Row]) -> None:
    names = [row.method for row in rows]
    colours = [OUR_COLOUR if row.method == BALANCED else OTHER_COLOUR for row in rows]
    bars = left.barh(names, [row.cross_zone for row in rows], 0.7, color=colours)
    left.bar_label(bars, [f"{row.cross_zone:.0%}" for row in rows], padding=3)
    left.set(xlim=(0, 0.8), xticks=[])
    left.set_title("Requests that cross zones", fontsize=10, loc="left")
    left.invert_yaxis()

    heat = [
        _OVERLOAD if r.hottest_pod > _TOO_HOT else c for r, c in zip(rows, colours, strict=True)
    ]
    bars = right.barh(names, [row.hottest_pod for row in rows], 0.7, color=heat)
    right.bar_label(bars, [f"{row.hottest_pod:.2f}" for row in rows], padding=3)
    right.set(xlim=(0, 4.6), xticks=[])
    right.set_title("Load on the hottest pod, against the mean", fontsize=10, loc="left")
    for axes in (left, right):
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
