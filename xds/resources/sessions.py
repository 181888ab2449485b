"""The pods that sessions must leave."""

from collections.abc import Iterator, Sequence

from xds.graph.view import View
from xds.model.backend import Backend, Pool
from xds.model.pod_limits import Pod
from xds.model.priority import Priority
from xds.priority.drain import cuts_of
from xds.translate.backends.describe import describe
from xds.translate.backends.drains import enforced_on, limits_on


def released_pods(view: View, pool: Pool, priorities: Sequence[Priority]) -> frozenset[Pod]:
    """The pods that hold no session: the sick, the wholly drained, and backups that stand by.

    Behind a primary whose health only the proxy knows, any backup may be the one that serves.
    """
    released = {pod for backend in pool.backends for pod in _sick_or_drained(view, backend)}
    if priorities and not view.derive(describe, pool.primary.name).listed:
        serving = {part.backend for part in priorities[0].parts}
        idle = (part for each in priorities for part in each.parts if part.backend not in serving)
        released |= {(e.address, e.port) for part in idle for e in part.endpoints}
    return frozenset(released)


def _sick_or_drained(view: View, backend: Backend) -> Iterator[Pod]:
    if learnt := limits_on(view, backend):
        yield from learnt.sick
    cuts = cuts_of(backend, enforced_on(view, backend))
    drained = {place for place, cut in cuts.items() if not cut.keeps}
    yield from ((e.address, e.port) for e in backend.endpoints if e.location in drained)
