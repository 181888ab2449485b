"""Words for the control loop's limits: which pod, Node or zone is drained, how far and why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from xds.load.loop.window import Finding
from xds.model.backend import Backend, Endpoint
from xds.model.drain import Drain
from xds.model.location import Location
from xds.model.pod_limits import Limit, Pod, Symptom
from xds.translate.backends.demand import zone_of


def evidence_in(finding: Finding, symptom: Symptom) -> str:
    found, others = finding.comparison, "as a rule" if finding.against_usual else "at the best pods"
    if symptom is Symptom.ERRORS:
        expected = finding.latest.failures / (finding.latest.requests or 1)
        return f"{found.failing:.0%} of requests fail, against {expected:.0%} {others}"
    what = "answers take" if symptom is Symptom.LATENCY else "requests stay in flight for"
    own, control = finding.sample.latency, finding.latest.latency
    if finding.against_usual:
        return f"{what} {own:.0f} ms, against at most {control:.0f} ms {others}"
    return f"{what} {own:.0f} ms, against {control:.0f} ms {others}"


def auto_drains(
    backend: Backend,
    limits: Mapping[Pod, Limit],
    loads: Mapping[Pod, tuple[float, float]],
    enforced: bool,
) -> tuple[Drain, ...]:
    """A drain for each zone or Node whose pods are all held below their usual load, and for each
    such pod besides.
    """

    def drain(zone: Location, endpoints: list[Endpoint], node: str = "", pod: str = "") -> Drain:
        pods = [(e.address, e.port) for e in endpoints]
        usual, given = (sum(loads[each][n] for each in pods) for n in (0, 1))
        first = min((limits[each] for each in pods), key=lambda limit: limit.since)
        evidence = first.evidence if first.cuts else f"coming back; before, {first.evidence}"
        if given > 1.05 * sum(limits[each].rate for each in pods):
            evidence += "; the other pods have no room for more"
        percent = round(100 * max(0, 1 - given / usual))
        return Drain(
            zone,
            percent,
            evidence,
            None,
            enforced,
            first.since,
            symptom=first.symptom,
            node=node,
            pod=pod,
        )

    def held(endpoint: Endpoint) -> bool:
        pod = (endpoint.address, endpoint.port)
        return pod in limits and limits[pod].rate < loads[pod][0]

    def in_zone(zone: Location, nodes: Mapping[str, list[Endpoint]]) -> Iterator[Drain]:
        members = [endpoint for endpoints in nodes.values() for endpoint in endpoints]
        if zone.zone and all(map(held, members)):
            yield drain(zone, members)
            return
        for node, endpoints in sorted(nodes.items()):
            if node and len(endpoints) > 1 and all(map(held, endpoints)):
                yield drain(zone, endpoints, node)
            else:
                yield from (drain(zone, [e], node, e.name or str(e)) for e in endpoints if held(e))

    zones: dict[Location, dict[str, list[Endpoint]]] = defaultdict(lambda: defaultdict(list))
    for endpoint in backend.endpoints:
        if (endpoint.address, endpoint.port) in loads:
            zones[zone_of(endpoint.location)][endpoint.location.node].append(endpoint)
    return tuple(each for zone in sorted(zones) for each in in_zone(zone, zones[zone]))
