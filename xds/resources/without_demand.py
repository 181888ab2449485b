"""Demand only refines priorities, so a fault in it must not hold back a change of endpoints."""

import logging
from collections.abc import Callable
from contextlib import suppress

from xds.graph.view import View
from xds.model.backend import BackendName, Pool
from xds.model.tier import Tier
from xds.priority.drain import Draining
from xds.translate.drains import enforced_on

log = logging.getLogger(__name__)


def despite_demand(
    view: View,
    pool: Pool,
    with_demand: Callable[[], tuple[Tier, ...]],
    without: Callable[[dict[BackendName, Draining]], tuple[Tier, ...]],
) -> tuple[Tier, ...]:
    try:
        return with_demand()
    except Exception as error:
        drains = {each.name: enforced_on(view, each) for each in pool.backends}
        tiers = without({name: Draining(found) for name, found in drains.items() if found})
        with suppress(ArithmeticError):
            view.derive(_demand_failed, pool.primary.name, repr(error))
        return tiers


def _demand_failed(_: View, backend: BackendName, error: str) -> None:
    """Raises inside the graph, which counts it among the failed computations."""
    log.error("internal error in the demand on %s, which is served without: %s", backend, error)
    raise ArithmeticError(error)
