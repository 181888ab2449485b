"""The order in which queued load reports are read."""

import asyncio
from types import SimpleNamespace

from xds.model.limits import Limits
from xds.server import load_reports
from xds.snapshots import arrivals


class Stream:
    """States its Node, reports once and ends."""

    def __init__(self, name):
        self._messages = iter([name.encode(), b"", None])

    async def read(self):
        return next(self._messages)

    async def write(self, _):
        pass


async def test_a_fast_report_passes_the_queue_and_the_rest_are_still_read(monkeypatch):
    def authorize(_identity, node, _limits):
        return SimpleNamespace(audience=node.decode(), cluster="", id="")

    monkeypatch.setattr(load_reports, "read_report", lambda data, _: (data, []))
    monkeypatch.setattr(load_reports, "authorize", authorize)
    monkeypatch.setattr(load_reports.random, "randint", max)
    monkeypatch.setattr(arrivals, "QUIET_SECONDS", 0)
    intervals, read = {}, []
    demand = SimpleNamespace(
        schedule=SimpleNamespace(fast=1, interval=intervals.get, is_fast=lambda _: False),
        join=lambda who, name, _: intervals.update({who: 1 if name == "fast" else 120}),
        report=lambda _who, name, *_: read.append(name),
        leave=lambda _: None,
    )
    # Configuration is going out until the first report has been read, so the others queue.
    reports = load_reports.LoadReports(
        demand, Limits(), arrivals.Arrivals(), pushing=lambda: not read
    )
    names = [*(f"slow-{number}" for number in range(20)), "fast"]

    await asyncio.gather(*(reports._serve(None, Stream(name)) for name in names))

    assert read == ["slow-0", "fast", *names[1:-1]]
