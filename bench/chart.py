"""The rows beside Envoy Gateway, as small bar charts."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.results import Results
from bench.rows import MEASURE_NAMES, PEER_NAMES, headline
from bench.tables import amount

_COLOURS = ("#0b6bcb", "#9aa4af")


def draw(results: Results, path: Path) -> None:
    rows = [row for row in headline() if all(row.figures(results))]
    if not rows:
        return
    # Text stays text, and equal results give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}):
        lines = (len(rows) + 1) // 2
        figure = Figure(figsize=(9, 0.4 + 0.85 * lines), layout="constrained")
        figure.suptitle(f"{rows[0].shape}. Shorter is better.")
        for place, row in enumerate(rows, 1):
            axes = figure.add_subplot(lines, 2, place)
            values = [each.median for each in row.figures(results) if each]
            bars = axes.barh(["zonewise", PEER_NAMES[row.peer]], values, 0.72, color=_COLOURS)
            axes.bar_label(bars, [amount(value, row.measure) for value in values], padding=4)
            title = f"{row.title}: {MEASURE_NAMES[row.measure]}"
            axes.set_title(title, loc="left", fontweight="bold", fontsize=9)
            axes.set(xticks=[], xlim=(0, 1.3 * max(values)), ylim=(1.6, -0.6))
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        figure.savefig(path, metadata={"Date": None})
