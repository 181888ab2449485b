"""Which drains, manual and automatic, bear on a backend."""

from collections.abc import Iterable
from math import ceil

from msgspec.structs import replace

from xds.graph.view import View
from xds.model.backend import Backend, BackendName
from xds.model.drain import AutoDrains, Drain, ManualDrains
from xds.model.policy import AutoDrainMode, Mode

FADE_STEPS = 50


def drains_on(view: View, backend: Backend) -> tuple[Drain, ...]:
    """A backend's drains, manual ones first and observed ones too, each at its present percent.

    Where several cover one zone, the deepest cut among the enforced ones counts.
    """
    policy = backend.policy
    drains = view.derive(manual_drains, backend.name.ref.namespace, policy.ramp_up)
    if policy.auto_drain is not AutoDrainMode.DISABLED:
        allowed = policy.auto_drain is AutoDrainMode.ENABLED
        found = view.get(AutoDrains, backend.name)
        for drain in found.drains if found else ():
            drains += (replace(drain, enforced=drain.enforced and allowed),)
    return _bearing_on(backend, drains)


def enforced_on(view: View, backend: Backend) -> tuple[Drain, ...]:
    """The drains that priorities follow, without their evidence, which changes more often."""
    policy = backend.policy
    drains: tuple[Drain, ...] = ()
    if view.derive(_any_manual):
        drains = view.derive(manual_drains, backend.name.ref.namespace, policy.ramp_up)
    if policy.auto_drain is AutoDrainMode.ENABLED:
        drains += view.derive(_automatic_cuts, backend.name)
    return _bearing_on(backend, drains) if drains else ()


def manual_drains(view: View, namespace: str, ramp_up: float) -> tuple[Drain, ...]:
    """The ZoneDrains for a backend in this namespace, whatever zones it has endpoints in."""
    found = view.get(ManualDrains)
    drains = []
    for drain in found.drains if found else ():
        if drain.namespaces and namespace not in drain.namespaces:
            continue
        if drain.ended_ago is None:
            drains.append(drain)
        elif drain.ended_ago < ramp_up:
            # In steps, so that most ticks of the clock change nothing.
            left = ceil((1 - drain.ended_ago / ramp_up) * FADE_STEPS) / FADE_STEPS
            ended_ago = (1 - left) * ramp_up
            drains.append(replace(drain, percent=drain.percent * left, ended_ago=ended_ago))
    return tuple(drains)


def _any_manual(view: View) -> bool:
    """Whether there is any ZoneDrain. Without one, no backend needs a cached value of its own."""
    found = view.get(ManualDrains)
    return bool(found and found.drains)


def _automatic_cuts(view: View, name: BackendName) -> tuple[Drain, ...]:
    found = view.get(AutoDrains, name)
    drains = found.drains if found else ()
    return tuple(Drain(drain.zone, drain.percent) for drain in drains if drain.enforced)


def _bearing_on(backend: Backend, drains: Iterable[Drain]) -> tuple[Drain, ...]:
    if backend.policy.mode is Mode.NODE_LOCAL:
        return ()
    places = {endpoint.location for endpoint in backend.endpoints}
    return tuple(drain for drain in drains if drain.percent and any(map(drain.covers, places)))
