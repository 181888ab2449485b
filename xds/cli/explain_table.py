"""An explanation, laid out for a person."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console

from xds.cli.printing import console, print_table, table, text
from xds.explain.explanation_model import (
    ClientResults,
    DemandUsed,
    Explained,
    Explanation,
    Group,
    ZoneShare,
)
from xds.model.backend import Endpoint

_MOST_ADDRESSES = 6  # of a group in one zone


def print_explanation(explanation: Explanation) -> None:
    out, where = console(), explanation.location
    parts = {
        "zone": where.zone,
        "region": where.region,
        "sub-zone": where.sub_zone,
        "node": where.node,
    }
    known = ", ".join(f"{level} {name}" for level, name in parts.items() if name)
    out.print(text(f"A proxy in {known}" if known else "A proxy with no known location"))
    for backend in explanation.backends:
        _print_backend(out, backend)
    if not explanation.backends:
        out.print("There is no Service port and no route to explain.")


def _print_backend(out: Console, backend: Explained) -> None:
    context = [backend.owner, backend.gateway and f"Gateway {backend.gateway}"]
    heading = text(backend.name, style="bold")
    if any(context):
        heading = text("") + heading + text(f" ({', '.join(filter(None, context))})")
    out.print()
    out.print(heading, soft_wrap=True)
    out.print(text(f"Mode: {backend.mode}, by {backend.mode_decided_by}"), soft_wrap=True)
    if backend.clients:
        style = "red" if backend.clients.causes else ""
        out.print(text(*_clients(backend.clients), style=style), soft_wrap=True)
    for demand in backend.demand:
        out.print(text(*_demand(demand)), soft_wrap=True)
    for drain in backend.drains:
        out.print(text(f"Drain on {drain.backend}: {drain.described}"), soft_wrap=True)
    rows = table("Priority", "Share", "Endpoints", "Why", "Decided by", numeric=["Share"])
    for priority in backend.priorities:
        for index, group in enumerate(priority.groups):
            rows.add_row(
                "" if index else str(priority.priority),
                f"{group.share:.1%}",
                text(*_endpoints(group), style="yellow" if group.backup else ""),
                text(group.reason),
                text(*group.decided_by.split("; ")),
            )
    if backend.priorities:
        print_table(out, rows)
    for note in backend.notes:
        out.print(text(f"Note: {note}"), soft_wrap=True)


def _clients(got: ClientResults) -> Iterator[str]:
    if got.requests_per_second:
        time = "" if got.milliseconds is None else f", {got.milliseconds:g} ms"
        yield f"Clients: {got.requests_per_second:g}/s, {got.failing * 100:.3g}% fail{time}"
    else:
        yield "Clients: no request lately"
    yield from (f"Likely cause: {cause}" for cause in got.causes)


def _endpoints(group: Group) -> Iterator[str]:
    by_zone = defaultdict(list)
    for member in group.endpoints:
        by_zone[member.zone].append(str(Endpoint(member.address, member.port)))
    for zone, addresses in sorted(by_zone.items()):
        yield f"{group.backend}: {len(addresses)} in {zone or 'no known zone'}"
        yield from (f"  {address}" for address in addresses[:_MOST_ADDRESSES])
        if len(addresses) > _MOST_ADDRESSES:
            yield f"  and {len(addresses) - _MOST_ADDRESSES} more"


def _demand(demand: DemandUsed) -> Iterator[str]:
    def listed(shares: Sequence[ZoneShare]) -> str:
        return ", ".join(f"{s.zone or s.region or 'unknown'} {s.share:.1%}" for s in shares)

    rate = "" if demand.requests_per_second is None else f" of {demand.requests_per_second:g}/s"
    amounts = listed(demand.zones) + rate if demand.zones else "none"
    yield f"Demand on {demand.backend}: {amounts}; {demand.described}"
    if demand.other_routes:
        yield f"Arriving by routes that are not Balanced: {listed(demand.other_routes)}"
