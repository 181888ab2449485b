"""Puts traffic records to the Services and the zones that they mean."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct

from xds.explain.subjects import hint
from xds.graph.view import View
from xds.kube.spelling import quoted
from xds.model.location import Location
from xds.model.ref import Ref
from xds.model.usage import Records, Usage, UsageError
from xds.status.drains import known_zones
from xds.translate.locations import locate

_MOST_LISTED = 3


class Volume(Struct, frozen=True):
    by_zone: tuple[tuple[str, float], ...]  # GB a month, by the clients' zone; "" if unknown
    source: str = ""
    cross_zone_share: float | None = None  # today, where the source counts it

    @property
    def gb(self) -> float:
        return sum(gb for _, gb in self.by_zone)


class Volumes(Struct, frozen=True):
    of: dict[Ref, Volume]
    warnings: tuple[str, ...] = ()
    gaps: dict[Ref, str] = {}  # Services that lack a figure, with the row. They are not in `of`

    def why_unknown(self, service: Ref) -> str:
        if gap := self.gaps.get(service):
            return f"no advice: {gap} has no figure"
        return "no advice: no traffic on record"


def shared_out(gb: float, pods: Mapping[Ref, int]) -> dict[Ref, float]:
    """Shares a volume among Services in proportion to their pods."""
    total = sum(pods.values())
    return {service: gb * count / total for service, count in pods.items() if count}


def volumes(
    view: View, records: Sequence[Records], services: Collection[Ref], pods: Mapping[Ref, int]
) -> Volumes:
    """`pods` has those of the `services` that can share a namespace's figure. Raises UsageError."""
    names, zones = _spellings(services), view.derive(known_zones)
    offers: defaultdict[Ref, list[tuple[bool, Volume]]] = defaultdict(list)
    warnings: list[str] = []
    gaps: dict[Ref, str] = {}
    for each in records:
        for usage in reversed(each.gaps):
            gaps |= dict.fromkeys(_parts(usage, names, pods), usage.origin)
        crossing: defaultdict[Ref, float] = defaultdict(float)
        found: defaultdict[Ref, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        unmatched: defaultdict[str, float] = defaultdict(float)
        for usage in each.usage:
            if parts := _parts(usage, names, pods):
                zone = _zone(view, usage, zones)
                for service, gb in parts.items():
                    found[service][zone] += gb
                    crossing[service] += gb * bool(usage.crosses_zones)
            else:
                unmatched[usage.service] += usage.gb_per_month
        counted = all(usage.crosses_zones is not None for usage in each.usage)
        for service, by_zone in found.items():
            share = crossing[service] / sum(by_zone.values()) if counted else None
            volume = Volume(tuple(sorted(by_zone.items())), each.source, share)
            offers[service].append((each.rough, volume))
        if not each.rough or len(records) == 1:
            warnings += _left_out(each.source, unmatched)
    # A missing figure is not zero: without it the zones' shares, and so the advice, would be wrong.
    whole = {service: _best(made) for service, made in offers.items() if service not in gaps}
    return Volumes(whole, tuple(warnings), gaps)


def _best(offers: list[tuple[bool, Volume]]) -> Volume:
    """Picks one source's volume: the largest, unless it knows no zones and a near one does."""
    sure = [volume for rough, volume in offers if not rough] or [volume for _, volume in offers]
    most = max(volume.gb for volume in sure)
    near = [volume for volume in sure if volume.gb >= most / 2]
    return max(near, key=lambda volume: (any(zone for zone, _ in volume.by_zone), volume.gb))


def _spellings(services: Collection[Ref]) -> dict[str, list[Ref]]:
    names = defaultdict(list)
    for ref in sorted(services):
        for name in (ref.path, ref.name, f"{ref.name}.{ref.namespace}"):
            names[name.lower()].append(ref)
    return names


def _parts(usage: Usage, names: dict[str, list[Ref]], pods: Mapping[Ref, int]) -> dict[Ref, float]:
    if usage.service.endswith("/*"):
        there = {ref: n for ref, n in pods.items() if f"{ref.namespace}/*" == usage.service}
        return shared_out(usage.gb_per_month, there)
    name = re.sub(r"(\.svc(\.[^:]*)?)?(:.*)?$", "", usage.service.lower(), count=1)
    meant = names.get(name, [])
    if len(meant) > 1 and usage.origin:
        choices = " or ".join(ref.path for ref in meant[:_MOST_LISTED])
        cause = f"{quoted(usage.service)} is in several namespaces; write {choices}"
        raise UsageError(f"{usage.origin}: service: {cause}")
    return {meant[0]: usage.gb_per_month} if len(meant) == 1 else {}


def _zone(view: View, usage: Usage, known: Sequence[str]) -> str:
    """The clients' zone. An unknown one is an error in a file, and is ignored in metrics."""
    if usage.zone in known:
        return usage.zone
    if alike := [zone for zone in known if zone.lower() == usage.zone.lower()]:
        return alike[0]
    if usage.zone and usage.origin and known:
        cause = f"no zone {quoted(usage.zone)}; {hint(usage.zone, list(known))}"
        raise UsageError(f"{usage.origin}: source_zone: {cause}")
    return view.derive(locate, Location(node=usage.node)).zone


def _left_out(source: str, unmatched: Mapping[str, float]) -> Iterator[str]:
    if unmatched:
        ranked = sorted(unmatched, key=lambda name: (-unmatched[name], name))
        more = f" and {len(ranked) - _MOST_LISTED} more" if len(ranked) > _MOST_LISTED else ""
        yield (
            f"{source}: {sum(unmatched.values()):,.0f} GB a month are left out, as the input has no"
            f" such Service: {', '.join(map(quoted, ranked[:_MOST_LISTED]))}{more}"
        )
