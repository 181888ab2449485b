"""Which drains, manual and automatic, bear on a backend."""

from collections.abc import Iterable
from math import ceil

from msgspec.structs import replace

from xds.graph.view import View
from xds.model.backend import Backend
from xds.model.drain import AutoDrains, Drain, ManualDrains
from xds.model.pod_limits import PodLimits
from xds.model.policy import AutoDrainMode, Mode
from xds.model.ramp import DEFAULT_RAMP_UP, Measured

FADE_STEPS = 50


def drains_on(view: View, backend: Backend) -> tuple[Drain, ...]:
    """What people are shown: the ZoneDrains, and then the automatic drains, observed ones too."""
    mode, drains = backend.policy.auto_drain, enforced_on(view, backend)
    found = view.get(AutoDrains, backend.name) if under_control(backend) else None
    allowed = mode is AutoDrainMode.ENABLED
    automatic = (replace(d, enforced=d.enforced and allowed) for d in found.drains) if found else ()
    return (*drains, *automatic)


def enforced_on(view: View, backend: Backend) -> tuple[Drain, ...]:
    """A backend's ZoneDrains, each at its present percent. The deepest on a zone counts."""
    if not view.derive(_any_manual):
        return ()
    drains = view.derive(manual_drains, backend.name.ref.namespace, ramp_up_of(view, backend))
    if not _states_ramp_up(backend):
        # A zone that came back at once, for want of traffic, stays back when traffic begins.
        since = (view.get(Measured, backend.name) or Measured()).since
        drains = tuple(d for d in drains if d.ended_ago is None or (d.until or 0) >= since)
    return _bearing_on(backend, drains) if drains else ()


def limits_on(view: View, backend: Backend) -> PodLimits | None:
    """The learnt limits that priorities follow. Under a hash, only those of sick pods."""
    enabled = backend.policy.auto_drain is AutoDrainMode.ENABLED and under_control(backend)
    found = view.get(PodLimits, backend.name) if enabled else None
    if not (found and backend.policy.hashed):
        return found
    limits = tuple((pod, rate) for pod, rate in found.limits if pod in found.sick)
    return replace(found, limits=limits) if limits else None


def under_control(backend: Backend) -> bool:
    """Whether the control loop judges its pods. A host name has none that it could tell apart."""
    policy = backend.policy
    if policy.auto_drain is AutoDrainMode.DISABLED or policy.mode is Mode.NODE_LOCAL:
        return False
    return backend.name.protocol == "TCP" and not any(e.named for e in backend.endpoints)


def ramp_up_of(view: View, backend: Backend) -> float:
    """The seconds over which a zone comes back. By default it ramps only if there is traffic."""
    if _states_ramp_up(backend):
        return backend.policy.ramp_up
    return DEFAULT_RAMP_UP if view.get(Measured, backend.name) else 0


def _states_ramp_up(backend: Backend) -> bool:
    return "ramp_up" in dict(backend.policy.origins)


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


def _bearing_on(backend: Backend, drains: Iterable[Drain]) -> tuple[Drain, ...]:
    if backend.policy.mode is Mode.NODE_LOCAL:
        return ()
    places = {endpoint.location for endpoint in backend.endpoints}
    return tuple(drain for drain in drains if drain.percent and any(map(drain.covers, places)))
