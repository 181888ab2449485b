"""The timers of demand and ramps. Each exists only while there is something to do."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterable
from typing import cast

from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.load import demand, ramps
from xds.load.faults import DemandFaults
from xds.model.demand import DemandFault
from xds.model.proxy import Subscriber
from xds.model.ramp import Ramp


class Ticker:
    def __init__(self, period: float, beat: Callable[[float], bool]) -> None:
        """`beat` gets the monotonic time, and says whether it wants another."""
        self._period = period
        self._beat = beat
        self._next: asyncio.Handle | None = None

    @property
    def running(self) -> bool:
        return self._next is not None

    def start(self) -> None:
        """Beats at once, unless a beat is already due."""
        if self._next is None:
            self._next = asyncio.get_running_loop().call_soon(self._run)

    def _run(self) -> None:
        # Set first, so that neither an exception nor a `start` from inside loses or adds a beat.
        self._next = asyncio.get_running_loop().call_later(self._period, self._run)
        if not self._beat(time.monotonic()):
            self._next.cancel()
            self._next = None


class LoadTimers:
    """Runs demand and ramps, and submits what they change as inputs of the graph."""

    def __init__(
        self, graph: Graph, submit: Callable[[Iterable[Change]], None], arriving: Callable[[], bool]
    ) -> None:
        """`arriving` says whether a fleet is arriving."""
        self._submit = submit
        self._demand_timer = Ticker(demand.TICK, lambda now: self._tick(self.demand, now))
        self._ramp_timer = Ticker(ramps.TICK, lambda now: self._tick(self._ramps, now))
        self.demand = demand.LiveDemand(graph, self.wake, arriving)
        self.demand.failed = graph.failed  # one metric and one alert for every failed computation
        self._ramps = ramps.Ramps(graph, self._ramp_timer.start)
        self._faults = DemandFaults(graph, Ticker(demand.TICK, self._show_faults).start)
        graph.on_interest(DemandFault, self._faults.interest)
        graph.on_interest(Ramp, self._ramps.interest)
        graph.on_interest(Subscriber, self._subscribed)

    def _show_faults(self, _: float) -> bool:
        self._faults.tick()
        return False

    def _subscribed(self, key: tuple[Hashable, ...], present: bool) -> None:
        self.demand.subscribed(cast("Subscriber", key[0]), present)

    def wake(self) -> None:
        self._demand_timer.start()

    def _tick(self, machine: demand.LiveDemand | ramps.Ramps, now: float) -> bool:
        changes = machine.tick(now)
        if changes:
            self._submit(changes)
        # One more tick after a change, so that a burst of causes makes one change a tick.
        return machine.busy or bool(changes)
