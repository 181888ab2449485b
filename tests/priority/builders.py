"""Pools in few words. An endpoint's address is its name, such as `a1` for pod 1 in zone `a`."""

from collections import defaultdict

from xds.model.backend import Backend, BackendName, Endpoint, Pool
from xds.model.demand import Basis, Demand
from xds.model.drain import Drain
from xds.model.location import Location
from xds.model.pod_limits import PodLimits
from xds.model.policy import Policy
from xds.model.ramp import Ramp
from xds.model.ref import Ref
from xds.priority.drain import Draining
from xds.priority.tiers import prioritize


def at(zone, region="", node="", sub_zone=""):
    return Location(region, zone, sub_zone, node)


def pod(name, where=None, **state):
    return Endpoint(name, 80, at(name[0]) if where is None else where, **state)


def pods(prefix="", region="", **counts):
    return [
        pod(f"{prefix}{zone}{n}", at(zone, region))
        for zone, count in counts.items()
        for n in range(1, count + 1)
    ]


def unready(names, **state):
    return [pod(name, ready=False, **{"serving": False, **state}) for name in names.split()]


def backend(endpoints, name="web", weight=1, **policy):
    named = BackendName(Ref("Service", "shop", name), 80)
    return Backend(named, tuple(endpoints), Policy(**policy), weight)


def pool(primary, *tiers):
    return Pool(primary, tuple(tuple(t) if isinstance(t, list) else (t,) for t in tiers), "a route")


def measured(background=None, **rates):
    def located(amounts):
        return {at(zone): amount for zone, amount in (amounts or {}).items()}

    return Demand.of(Basis.MEASURED, located(rates), located(background))


def tiers(subject, proxy, demand=None, ramp=None, drain=None, limits=None, room=None):
    """`demand` is that on each backend, `ramp` the progress of the primary's zones, and `drain` the
    percent by which each zone is cut. `limits` and `room` are requests a second, by pod.
    """
    subject = subject if isinstance(subject, Pool) else pool(subject)
    demands = {b.name: demand for b in subject.backends if b.policy.mode == "balanced"}
    ramps = {} if ramp is None else {subject.primary.name: Ramp(tuple(ramp.items()))}
    cuts = tuple(Drain(at(zone), percent) for zone, percent in (drain or {}).items())
    rates = (tuple(((name, 80), rate) for name, rate in (x or {}).items()) for x in (limits, room))
    learnt = limits and PodLimits(demand, *rates)
    drains = {b.name: Draining(cuts, demand, learnt) for b in subject.backends if cuts or learnt}
    where = at(proxy) if isinstance(proxy, str) else proxy
    return prioritize(subject, where, demands, ramps, drains)


def names(*args, **more):
    """The endpoints of each priority, as one string each."""
    return [" ".join(sorted(e.address for e in tier.endpoints)) for tier in tiers(*args, **more)]


def shares(tier, by=lambda part, endpoint: endpoint.location.zone):
    total, found = sum(part.share for part in tier.parts), defaultdict(float)
    for part in tier.parts:
        for endpoint in part.endpoints:
            found[by(part, endpoint)] += part.share / total / len(part.endpoints)
    return dict(found)


def by_backend(part, _):
    return part.backend.ref.name
