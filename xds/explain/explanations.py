"""What a proxy gets and why, from the functions that serve it."""

from collections.abc import Iterator

from msgspec import Struct

from xds.explain.explanation_model import (
    DemandUsed,
    DrainShown,
    Explained,
    ExplainedPriority,
    Explanation,
    Group,
    Member,
    Question,
    ZoneShare,
)
from xds.explain.subjects import Subject, Unknown, gateway_called, hint, subjects
from xds.graph.view import View
from xds.kube.core import Node
from xds.kube.drain import ZoneDrain
from xds.kube.route import ROUTE_TYPES
from xds.kube.spelling import quoted
from xds.model.backend import Backend, Pool
from xds.model.demand import Basis, ByZone, Demand
from xds.model.drain import timestamp
from xds.model.location import Location
from xds.model.policy import Mode
from xds.model.priority import Priority
from xds.model.proxy import Audience
from xds.priority.drain import cuts_of
from xds.resources.assignments import assignment_at, demands_on, served_priorities
from xds.resources.catalog import forbidden
from xds.status.problems import all_problems
from xds.translate.backends.demand import zones_with_nodes
from xds.translate.backends.drains import drains_on
from xds.translate.backends.pools import pool_of
from xds.translate.backends.topology import endpoint_zones
from xds.translate.clusters.served import served_backends, split_by_cluster
from xds.translate.gateway.gateways import our_gateways
from xds.translate.locations import locate
from xds.translate.policies.locality import policies_on


class Inquiry(Struct, frozen=True):
    """A question with its names resolved. A server answers a long one a subject at a time."""

    subjects: list[Subject]
    where: Location
    warnings: tuple[str, ...]


def explain(view: View, question: Question, with_bytes: bool = False) -> Explanation:
    """Answers a question in one derivation, so that backends share what they have in common."""
    return view.derive(_explain, question, with_bytes)


def _explain(view: View, question: Question, with_bytes: bool) -> Explanation:
    return answer(view, inquire(view, question), with_bytes)


def inquire(view: View, question: Question) -> Inquiry:
    """Resolves a question about a location, where no proxy need be. Raises Unknown."""
    gateway = gateway_called(view, question.gateway) if question.gateway else None
    gateways = (gateway,) if gateway else view.derive(our_gateways)
    found = view.derive(subjects, question.backend, gateway, gateways)
    stated = Location(question.region, question.zone, question.sub_zone, question.node)
    warnings = (*_location_warnings(view, stated), *_problems_of(view, found))
    return Inquiry(found, view.derive(locate, stated), warnings)


def inquire_for(view: View, backend: str, proxy: Audience) -> Inquiry:
    """Resolves a question about a connected proxy, to what it may read. Raises Unknown."""
    gateway = proxy.gateway
    found = view.derive(subjects, backend, gateway, (gateway,) if gateway else ())
    readable = [s for s in found if not forbidden(proxy, s.upstream.name)]
    warnings = ("its certificate does not let it read that",) if found and not readable else ()
    where = view.derive(locate, proxy.location)
    return Inquiry(readable, where, (*warnings, *_problems_of(view, readable)))


def _location_warnings(view: View, stated: Location) -> Iterator[str]:
    """Warnings of a zone, region or Node that the cluster lacks, which is most likely a typo."""
    if stated == Location():
        yield "no --zone or --node was given: this is what a proxy with no known location gets"
    if stated.node and not stated.zone and view.get(Node, "", stated.node) is None:
        nodes = [node.metadata.name for node in view.all(Node)]
        raise Unknown("Node", stated.node, nodes, ". Add --zone to ask about it anyway")
    zone, places = stated.zone, view.derive(zones_with_nodes)
    of_nodes = {place.zone for place in places}
    if zone and zone not in of_nodes:
        known = sorted(of_nodes | view.derive(endpoint_zones))
        if zone not in known:
            yield f"no Node or endpoint is in the zone {quoted(zone)}; {hint(zone, known)}"
    regions = sorted({p.region for p in places if p.zone == zone or zone not in of_nodes} - {""})
    if stated.region and regions and stated.region not in regions:
        which = f"Node of {zone}" if zone in of_nodes else "Node"
        yield f"no {which} is in the region {quoted(stated.region)}; {hint(stated.region, regions)}"
    labelled = view.derive(locate, Location(node=stated.node)).zone
    if zone and labelled not in ("", zone):
        yield f"the Node {stated.node} is in {labelled}, but --zone wins"


def _problems_of(view: View, found: list[Subject]) -> list[str]:
    """The problems of these upstreams, which say why a backend is missing from the priorities."""
    shown = {ref for s in found for ref in (s.upstream.owner, s.upstream.primary.ref) if ref}
    shown |= {policy.ref for ref in shown for policy in policies_on(view, ref)}
    shown |= {drain.ref for drain in view.all(ZoneDrain)}
    return [str(problem) for problem in view.derive(all_problems) if problem.subject in shown]


def answer(view: View, inquiry: Inquiry, with_bytes: bool) -> Explanation:
    found, where, warnings = inquiry.subjects, inquiry.where, inquiry.warnings
    backends = tuple(view.derive(_explained, subject, where) for subject in found)
    bodies = (body for subject in found for body in _assignments(view, subject, where))
    return Explanation(
        where, backends, warnings, tuple(dict.fromkeys(bodies)) if with_bytes else ()
    )


def _explained(view: View, subject: Subject, where: Location) -> Explained:
    upstream, gateway = subject.upstream, subject.gateway
    pool = view.derive(pool_of, upstream, gateway)
    priorities = served_priorities(view, upstream, gateway, where)
    sent = [view.derive(pool_of, m, gateway) for m in split_by_cluster(view, upstream, gateway)]
    backends = served_backends(view, upstream, gateway)
    demands = {name: demand for each in sent for name, demand in demands_on(view, each).items()}
    return Explained(
        name=upstream.name,
        owner=str(upstream.owner or ""),
        gateway=gateway.path if gateway else "",
        mode=pool.primary.policy.mode,
        mode_decided_by=pool.primary.policy.origin("mode"),
        priorities=tuple(_priority(number, priority) for number, priority in enumerate(priorities)),
        demand=tuple(_demand(b, demands[b.name]) for b in pool.backends if b.name in demands),
        notes=tuple(_notes(pool, priorities, in_route=upstream.owner is not None)),
        drains=tuple(shown for backend in backends for shown in _drains(view, backend)),
    )


def _drains(view: View, backend: Backend) -> Iterator[DrainShown]:
    drains = drains_on(view, backend)
    cuts = cuts_of(backend, [drain for drain in drains if not drain.automatic])
    for drain in drains:
        moves = drain.enforced and (
            drain.percent > 0 if drain.automatic else any(map(drain.covers, cuts))
        )
        described = str(drain)
        if not drain.enforced:
            described += ". It is only observed; autoDrain.mode Enabled would move traffic"
        elif not (moves or drain.automatic) and any(
            e.ready and drain.covers(e.location) for e in backend.endpoints
        ):
            described += ". No other zone can serve, so its traffic stays"
        yield DrainShown(
            str(backend.name),
            drain.zone.region,
            drain.zone.zone,
            round(drain.percent, 1),
            drain.automatic,
            drain.enforced,
            moves,
            drain.origin,
            drain.evidence,
            None if drain.until is None else timestamp(drain.until),
            described,
            drain.node,
            drain.pod,
        )


def _priority(number: int, priority: Priority) -> ExplainedPriority:
    total = sum(part.share for part in priority.parts)
    groups = (
        Group(
            backend=str(part.backend),
            backup=part.backup,
            share=round(part.share / total, 4),
            reason=part.reason,
            decided_by=part.origin,
            endpoints=tuple(Member(e.address, e.port, e.location.zone) for e in part.endpoints),
        )
        for part in priority.parts
    )
    return ExplainedPriority(number, tuple(groups))


def _demand(backend: Backend, demand: Demand) -> DemandUsed:
    def listed(shares: ByZone) -> tuple[ZoneShare, ...]:
        return tuple(ZoneShare(place.region, place.zone, round(x, 4)) for place, x in shares)

    described = {
        Basis.POLICY: f"fixed by {backend.policy.origin('demand')}",
        Basis.MEASURED: "measured from the proxies' load reports",
        Basis.PROXIES: "taken from the proxies per zone, as none reports load on it",
        Basis.EQUAL: "taken as equal among the zones, as no proxy is connected",
    }[demand.basis]
    rate = round(demand.rate, 1) if demand.basis is Basis.MEASURED else None
    shares = (listed(demand.offered), listed(demand.background))
    return DemandUsed(str(backend.name), demand.basis, described, rate, *shares)


def _notes(pool: Pool, priorities: tuple[Priority, ...], in_route: bool) -> Iterator[str]:
    served = {part.backend for priority in priorities for part in priority.parts}
    weightless = pool.primary.name.ref.kind in ROUTE_TYPES
    for backend in pool.backends:
        ready = sum(e.ready for e in backend.endpoints)
        if weightless and backend is pool.primary:
            yield "every primary of the rule weighs 0, so its backups serve"
        elif not backend.endpoints:
            yield f"{backend.name} has no endpoint"
        elif ready < len(backend.endpoints):
            yield f"{backend.name} has {ready} of {len(backend.endpoints)} endpoints ready"
        if ready and backend.name not in served and backend.policy.mode is Mode.NODE_LOCAL:
            origin = backend.policy.origin("mode")
            yield f"{backend.name} has none on this proxy's node, and {origin} allows no other"
    if not priorities:
        yield "nothing can serve, so the assignment is empty and requests fail"
    elif pool.primary.name not in served and not weightless:
        others = ", not to the other primaries of its rule" if in_route else ""
        yield f"the share of {pool.primary.name} goes to its backups{others}"


def _assignments(view: View, subject: Subject, where: Location) -> Iterator[bytes]:
    """The assignment of each cluster. That of host names is sent inside its cluster."""
    for member in split_by_cluster(view, subject.upstream, subject.gateway):
        yield view.derive(assignment_at, member, subject.gateway, where).body
