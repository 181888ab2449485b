"""The control loop's scenes as a table in the manual, and as a chart."""

from collections.abc import Iterator
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.traffic.ailments import SCENES
from bench.traffic.blocks import replace_blocks
from bench.traffic.live import SETUPS
from bench.traffic.report import OTHER_COLOUR, OUR_COLOUR, Results

HEALED = ("errors", "slow", "hang", "refusing")  # the scenes that are timed until traffic is home
_HOME = 15  # seconds
_CHARTED = ("thin", "hot", "pod-fails", "hang")
_METHODS = {"off": "Own zone only", "anywhere": "No preference", "default": "zonewise"}


def loop_misses(results: Results) -> Iterator[str]:
    for name, found in results.loop.get("default", {}).items():
        bad, crossing = SCENES[name].required
        if round(found.bad) > bad or round(found.crossing) > crossing:
            yield f"{name}: {found.bad} / {found.crossing}, against {bad} / {crossing}"
        if name in HEALED and not (found.home is not None and found.home <= _HOME):
            yield f"{name}: traffic was not home within {_HOME} s"


def write_loop_table(results: Results, page: Path) -> None:
    setups = [name for name in SETUPS if name in results.loop]
    lines = [
        f"| Failed or slow / cross-zone, % | {' | '.join(SETUPS[s].title for s in setups)} |",
        f"|---|{'---:|' * len(setups)}",
    ]
    for name, scene in SCENES.items():
        found = (results.loop[setup].get(name) for setup in setups)
        cells = (f"{x.bad:.0f} / {x.crossing:.0f}" if x else "" for x in found)
        lines.append(f"| {scene.title} | {' | '.join(cells)} |")
    homes = [x.home for x in results.loop.get("default", {}).values() if x.home is not None]
    if homes:
        span = f"{min(homes):.0f} to {max(homes):.0f} s"
        lines += ["", f"By default, traffic is home {span} after a zone heals."]
    replace_blocks(page, {"loop": lines})


def draw_loop(results: Results, path: Path) -> None:
    if not all(results.loop.get(method, {}).keys() >= set(_CHARTED) for method in _METHODS):
        return
    colours = [OUR_COLOUR if method == "default" else OTHER_COLOUR for method in _METHODS]
    # Text stays text, and equal results give an equal file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10}):
        figure = Figure(figsize=(9.4, 3.6), layout="constrained")
        rows = {"bad": "Requests that fail or are slow", "crossing": "Requests that cross zones"}
        for part, (field, title) in zip(figure.subfigures(2), rows.items(), strict=True):
            part.suptitle(title, fontweight="bold")
            panels = part.subplots(1, len(_CHARTED), sharey=True)
            for axes, scene in zip(panels, _CHARTED, strict=True):
                shares = [getattr(results.loop[method][scene], field) for method in _METHODS]
                bars = axes.barh(list(_METHODS.values()), shares, 0.7, color=colours)
                axes.bar_label(bars, [f"{share:.0f}%" for share in shares], padding=3)
                axes.set(xlim=(0, 100), xticks=[])
                axes.set_title(SCENES[scene].title, fontsize=9, loc="left")
                axes.tick_params(length=0)
                axes.spines[["top", "right", "bottom"]].set_visible(False)
            panels[0].invert_yaxis()
        figure.savefig(path, metadata={"Date": None})
