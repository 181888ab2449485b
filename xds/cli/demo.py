"""`zonewise demo`."""

import signal
from itertools import cycle
from types import FrameType
from typing import Annotated

import typer

from xds.cli.options import fail
from xds.demo.process import Failure
from xds.demo.report import Report
from xds.demo.scenes import SCENES, play
from xds.demo.stage import Stage, staged

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PAUSE_SECONDS = 8  # between repeated scenes, for someone who watches the status page


def command(
    keep_running: Annotated[
        bool,
        typer.Option(
            "--keep-running", help="Repeat the scenes until Ctrl-C, to watch the status page."
        ),
    ] = False,
) -> None:
    """Watch real Envoys in three zones keep traffic local, leave a sick zone and fail over."""
    for number in _SIGNALS:
        signal.signal(number, _leave)
    report = Report()
    report.opening()
    try:
        with staged() as stage:
            _perform(stage, report, keep_running)
    except Failure as failure:
        fail(str(failure))
    if stage.failures:
        fail(f"the first failed request got {stage.failures[0].status} {stage.failures[0].body!r}")


def _perform(stage: Stage, report: Report, keep_running: bool) -> None:
    report.heading(stage.page)
    for scene in SCENES:
        report.row(scene, play(stage, scene))
    if not keep_running:
        stage.stop_traffic()
    report.closing(stage.sent, len(stage.failures), stage.page if keep_running else None)
    for scene in cycle(SCENES) if keep_running else ():
        stage.observe(_PAUSE_SECONDS)
        report.row(scene, play(stage, scene))


def _leave(number: int, _: FrameType | None) -> None:
    # A second Ctrl-C must not cut short the ending of the child processes.
    for each in _SIGNALS:
        signal.signal(each, signal.SIG_IGN)
    raise SystemExit(128 + number)
