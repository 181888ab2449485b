"""The scenes of a sick zone as tables in the manual, and as a chart."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.traffic.blocks import replace_blocks
from bench.traffic.report import OTHER_COLOUR, OUR_COLOUR, Results
from bench.traffic.sickness import SCENES
from bench.traffic.ward import METHODS, OURS, Shares

_CHARTED = ("errors", "slow", "hang", "weak")


def write_sick_tables(results: Results, page: Path) -> None:
    rows = {scene.title: results.sick[n] for n, scene in SCENES.items() if n in results.sick}
    shares = [
        f"Measured on {results.machine}.",
        "",
        f"| Failed / slow / cross-zone, % | {' | '.join(METHODS.values())} | Ahead of autoDrain |",
        f"|---|{'---:|' * len(METHODS)}---|",
    ]
    times = ["| Seconds | To leave | To come home |", "|---|---:|---:|"]
    for title, row in rows.items():
        cells = (_cell(row.shares[method], bold=method == OURS) for method in METHODS)
        shares.append(f"| {title} | {' | '.join(cells)} | {', '.join(row.losses())} |")
        if row.left is not None:
            times.append(f"| {title} | {row.left:g} | {row.home or 'over 30'} |")
    replace_blocks(page, {"shares": shares, "times": times})


def _cell(shares: Shares, bold: bool) -> str:
    text = "/".join(f"{100 * x:.0f}" for x in (shares.failed, shares.slow, shares.cross_zone))
    return f"**{text}**" if bold else text


def draw_sick(results: Results, path: Path) -> None:
    if not results.sick.keys() >= set(_CHARTED):
        return
    colours = [OUR_COLOUR if method == OURS else OTHER_COLOUR for method in METHODS]
    names = ["zonewise autoDrain" if m == OURS else name for m, name in METHODS.items()]
    # Text stays text, and equal results give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10}):
        figure = Figure(figsize=(9.4, 2.5), layout="constrained")
        figure.suptitle("Requests that fail or are slow, of all in three zones", fontweight="bold")
        panels = figure.subplots(1, len(_CHARTED), sharey=True)
        for axes, scene in zip(panels, _CHARTED, strict=True):
            shares = [results.sick[scene].shares[method] for method in METHODS]
            bad = [each.failed + each.slow for each in shares]
            bars = axes.barh(names, bad, 0.7, color=colours)
            axes.bar_label(bars, [f"{share:.0%}" for share in bad], padding=3)
            axes.set(xlim=(0, 0.48), xticks=[])
            axes.set_title(SCENES[scene].title, fontsize=9, loc="left")
            axes.tick_params(length=0)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        panels[0].invert_yaxis()
        figure.savefig(path, metadata={"Date": None})
