"""The demo's table, printed a row at a time."""

from collections import Counter

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from xds.demo.scenes import Outcome, Place, Scene
from xds.demo.stage import RATE, ZONES

_WIDTHS = (19, 16, 16, 16, 6)
_STYLES = {Place.HOME: "green", Place.AWAY: "yellow", Place.BACKUP: "magenta"}
_RULE_WIDTH = sum(_WIDTHS) + len(_WIDTHS) - 1


class Report:
    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, width=_RULE_WIDTH)

    def opening(self) -> None:
        self._console.print(
            "Starting zonewise, a real Envoy in each of three zones, and an app with pods in"
            f" every zone and a backup. Each Envoy gets up to {RATE} requests a second."
        )

    def heading(self, page: str) -> None:
        self._console.print(f"\nStatus page: {page}\n")
        self._line("", "Who answers the requests sent to the Envoy in", widths=(_WIDTHS[0], 50))
        self._line(*(Text(name, "bold") for name in ("What happens", *ZONES, "Failed")))
        self._rule()

    def row(self, scene: Scene, outcome: Outcome) -> None:
        failed = Text(str(outcome.failed), "bold red" if outcome.failed else "green")
        self._line(scene.title, *(_shares(outcome.places[zone]) for zone in ZONES), failed)
        if scene.caption:
            self._line("", scene.caption, widths=(_WIDTHS[0], 50))
        if scene.about_load:
            load = f"The busiest pod has {outcome.busiest:.1f} times the average load."
            style = "red" if outcome.busiest > 2 else "green"
            self._line("", Text(load, style), widths=(_WIDTHS[0], 50))
        self._rule()

    def closing(self, sent: int, failed: int, page: str | None) -> None:
        self._console.print(f"{sent:,} requests, {failed} failed.", style="bold")
        self._console.print(
            "Nobody told zonewise that pods had stopped: each Envoy already held its next tier."
        )
        if page:
            self._console.print(f"The scenes now repeat until Ctrl-C. Watch them at {page}")
            self._rule()
        else:
            self._console.print("To watch the status page, run: zonewise demo --keep-running")

    def _line(self, *cells: RenderableType, widths: tuple[int, ...] = _WIDTHS) -> None:
        grid = Table.grid(*(Column(width=width) for width in widths), padding=(0, 1, 0, 0))
        grid.add_row(*cells)
        self._console.print(grid)

    def _rule(self) -> None:
        self._console.rule(style="dim")


def _shares(places: Counter[Place]) -> Text:
    total = places.total()
    return Text("\n").join(
        Text(f"{places[place] / total:4.0%} {place}", _STYLES[place])
        for place in Place
        if places[place]
    )
