"""What holds for every pool, checked on the bytes, as Envoy's own classes read them."""

from ipaddress import ip_address

from envoy_data_plane.envoy.config.endpoint.v3 import ClusterLoadAssignment
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from pytest import approx

from tests.priority.builders import backend, pool, shares
from tests.support.effort import examples
from xds.model.backend import Endpoint
from xds.model.demand import Basis, Demand
from xds.model.drain import Drain
from xds.model.location import Level, Location
from xds.model.pod_limits import PodLimits
from xds.model.policy import Mode
from xds.model.ramp import Ramp
from xds.priority.drain import Draining
from xds.priority.scope import levels_read, narrow, nodes_read
from xds.priority.tiers import prioritize
from xds.render.assignment import assignment

ZONES = st.sampled_from(["a", "b", "c", ""])
REGIONS = st.sampled_from(["r1", "r1", "r2", ""])
PLACES = st.builds(Location, REGIONS, ZONES, st.sampled_from(["", "s"]), st.sampled_from(["", "n"]))
MOSTLY = st.sampled_from([True, True, True, False])
ENDPOINTS = st.builds(
    Endpoint,
    st.sampled_from([*(f"192.0.2.{n}" for n in range(12)), "2001:db8::1"]),
    st.just(80),
    PLACES,
    ready=MOSTLY,
    serving=MOSTLY,
    terminating=st.booleans(),
    hints=st.sampled_from([("a",), ("a",), ("b", "c"), ()]),
    node_hints=st.sampled_from([(), ("n",), ("m",)]),
)
AMOUNTS = st.dictionaries(
    st.builds(Location, REGIONS, ZONES), st.sampled_from([1e-3, 1, 70, 1e12]), max_size=4
)
DEMANDS = st.builds(Demand.of, st.just(Basis.MEASURED), AMOUNTS, AMOUNTS)
RAMPS = st.dictionaries(ZONES, st.sampled_from([0, 0.02, 0.5, 1])).map(
    lambda d: Ramp((*d.items(),))
)
DRAINS = st.builds(
    Drain, st.builds(Location, REGIONS, ZONES), st.sampled_from([1, 50, 95, 100, 100])
)
RATES = st.dictionaries(
    st.tuples(st.sampled_from([f"192.0.2.{n}" for n in range(12)]), st.just(80)),
    st.sampled_from([1e-3, 1, 30]),
).map(lambda rates: (*rates.items(),))
LEARNT = st.none() | st.builds(PodLimits, DEMANDS, RATES, RATES)


def backends(name):
    return st.builds(
        backend,
        st.lists(ENDPOINTS, max_size=8, unique_by=lambda e: e.address),
        st.just(name),
        st.sampled_from([0, 1, 3, 1_000_000]),
        mode=st.sampled_from([*Mode, Mode.BALANCED, Mode.PREFER_ZONE]),
        levels=st.sampled_from([tuple(Level), *[(Level.ZONE, Level.REGION)] * 2, *zip(Level), ()]),
        min_endpoints=st.integers(1, 3),
        below_ready_percent=st.sampled_from([0, 100]),
        max_requests_per_endpoint=st.sampled_from([0, 10]),
    )


@st.composite
def situations(draw):
    primary, x, y, z = (draw(backends(name)) for name in ("web", "x", "y", "z"))
    subject = pool(primary, *draw(st.sampled_from([(), (x,), ([x, y],), ([x, y], z), (primary,)])))
    demands = {b.name: draw(DEMANDS) for b in subject.backends if b.policy.mode is Mode.BALANCED}
    ramps = {b.name: draw(RAMPS) for b in subject.backends if draw(st.booleans())}
    cuts = tuple(draw(st.lists(DRAINS, max_size=3)))
    drains = {
        b.name: Draining(cuts, demands.get(b.name) or draw(DEMANDS), draw(LEARNT))
        for b in subject.backends
    }
    return subject, draw(PLACES), demands, ramps, drains


@settings(max_examples=examples(150))
@given(situations())
def test_an_assignment_is_one_that_envoy_and_grpc_accept(situation):
    tiers = prioritize(*situation)
    localities = ClusterLoadAssignment.parse(assignment("web", tiers, 140).body).endpoints
    assert {locality.priority for locality in localities} == set(range(len(tiers)))

    def address(member):
        return member.endpoint.address.socket_address.address

    addresses = [ip_address(address(m)) for each in localities for m in each.lb_endpoints]
    assert len(addresses) == len(set(addresses))
    places = [(each.priority, bytes(each.locality)) for each in localities]
    assert len(places) == len(set(places))

    for priority, tier in enumerate(tiers):
        here = [each for each in localities if each.priority == priority]
        weights = {address(m): m.load_balancing_weight for each in here for m in each.lb_endpoints}
        assert min(weights.values()) >= 1
        assert sum(weights.values()) < 2**32
        for each in here:
            assert each.load_balancing_weight == sum(weights[address(m)] for m in each.lb_endpoints)
        sent = {name: weight / sum(weights.values()) for name, weight in weights.items()}
        assert sent == approx(shares(tier, lambda _, e: e.address), abs=1e-4)


@settings(max_examples=examples(150))
@given(situations())
def test_every_ready_endpoint_is_sent_and_a_narrowed_location_changes_nothing(situation):
    subject, proxy, *live = situation
    tiers = prioritize(subject, proxy, *live)
    usable = {
        e.address
        for b in subject.backends
        for e in b.endpoints
        if e.ready and (b.policy.mode is not Mode.NODE_LOCAL or e.location.node == proxy.node != "")
    }
    if usable:
        assert {e.address for tier in tiers for e in tier.endpoints} == usable
    if proxy.node not in nodes_read(subject):
        proxy = replace(proxy, node="")
    narrowed = prioritize(subject, narrow(proxy, levels_read(subject)), *live)
    assert assignment("web", narrowed, 140) == assignment("web", tiers, 140)


@settings(max_examples=examples(80))
@given(situations())
def test_no_drain_or_limit_wakes_a_backup_and_a_drain_sends_its_zone_no_more(situation):
    subject, proxy, demands, _, drains = situation
    before = prioritize(subject, proxy, demands, {})
    after = prioritize(subject, proxy, demands, {}, drains)
    assert bool(after) == bool(before)
    if not before or any(part.backup for part in before[0].parts):
        return
    assert not any(part.backup for part in after[0].parts)
    cuts = drains[subject.primary.name].drains
    if len(cuts) == 1 and not drains[subject.primary.name].learnt:

        def inside(tiers):
            return shares(tiers[0], lambda _, e: cuts[0].covers(e.location)).get(True, 0)

        own = (e for tier in before for p in tier.parts if not p.backup for e in p.endpoints)
        local = subject.primary.policy.mode is Mode.NODE_LOCAL
        movable = not local and any(not cuts[0].covers(e.location) for e in own)
        kept = 1 - cuts[0].percent / 100 if movable else 1
        assert inside(after) == approx(inside(before) * kept)
