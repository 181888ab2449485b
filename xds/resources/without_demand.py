"""Demand only refines priorities, so a fault in it must not hold back a change of endpoints."""

from collections.abc import Callable

from xds.graph.view import View
from xds.model.backend import BackendName, Pool
from xds.model.demand import DemandFault
from xds.model.priority import Priority
from xds.priority.drain import Draining
from xds.translate.backends.drains import enforced_on


def despite_demand(
    view: View,
    pool: Pool,
    with_demand: Callable[[], tuple[Priority, ...]],
    without: Callable[[dict[BackendName, Draining]], tuple[Priority, ...]],
) -> tuple[Priority, ...]:
    try:
        return with_demand()
    except Exception as error:
        drains = {each.name: enforced_on(view, each) for each in pool.backends}
        priorities = without({name: Draining(found) for name, found in drains.items() if found})
        view.get(DemandFault, pool.primary.name, repr(error))
        return priorities
