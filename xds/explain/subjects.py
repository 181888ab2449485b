"""The upstreams that a person means by a loosely given name."""

from operator import attrgetter

from msgspec import Struct

from xds.graph.view import View
from xds.kube.spelling import nearest, quoted
from xds.model.ref import Ref
from xds.model.upstream import Upstream
from xds.translate.backends.services import service_port_names, service_upstream
from xds.translate.gateway.gateways import our_gateways
from xds.translate.routes.upstreams import upstreams_by_route

_MOST_LISTED = 12


class Unknown(Exception):
    """A name that matches nothing, with what the person may have meant."""

    def __init__(self, what: str, name: str, known: list[str], advice: str = "") -> None:
        super().__init__(f"no {what} {quoted(name)}; {hint(name, known)}{advice}")


def hint(name: str, known: list[str]) -> str:
    """Suggests names: all of a few known ones, or the nearest of many."""
    if len(known) <= _MOST_LISTED:
        return f"there are: {', '.join(known)}" if known else "the input has none"
    likely = nearest(name, known, likeness=0.4)
    return f"the nearest is {likely}" if likely else f"there are {len(known)} others"


class Subject(Struct, frozen=True):
    upstream: Upstream
    gateway: Ref | None


def gateway_called(view: View, name: str) -> Ref:
    """The Gateway with this `namespace/name`, or with this name if only one has it."""
    gateways = view.derive(our_gateways)
    found = [ref for ref in gateways if name in (ref.path, ref.name)]
    if len(found) != 1:
        raise Unknown("single Gateway" if found else "Gateway", name, [g.path for g in gateways])
    return found[0]


def service_ports(view: View, gateway: Ref | None) -> list[Subject]:
    upstreams = (service_upstream(view, name) for name in service_port_names(view))
    return [Subject(upstream, gateway) for upstream in upstreams if upstream]


def route_clusters(view: View, gateways: tuple[Ref, ...]) -> list[Subject]:
    return [
        Subject(upstream, gateway)
        for gateway in gateways
        for upstream in sorted(upstreams_by_route(view, gateway), key=attrgetter("owner", "name"))
    ]


def subjects(
    view: View, wanted: str, gateway: Ref | None, gateways: tuple[Ref, ...]
) -> list[Subject]:
    """Service ports as the proxies of `gateway` get them, and the route clusters of `gateways`."""
    if upstream := service_upstream(view, wanted):
        return [Subject(upstream, gateway)]
    every = [*service_ports(view, gateway), *route_clusters(view, gateways)]
    if not wanted:
        return every
    found = [s for s in every if s.upstream.name == wanted]
    found = found or [s for s in every if wanted.lower() in _aliases(s.upstream)]
    if not found:
        raise Unknown("backend or route", wanted, sorted({_usual_name(s.upstream) for s in every}))
    return found


def _aliases(upstream: Upstream) -> set[str]:
    """The names of the upstream's route and primary, with or without namespace and kind."""
    primary, owner = upstream.primary, upstream.owner
    names = {str(primary), f"{primary.ref.name}:{primary.port}"} if owner is None else set()
    for ref in filter(None, (primary.ref, owner)):
        names |= {ref.name, ref.path, f"{ref.kind}/{ref.name}", f"{ref.kind}/{ref.path}"}
    return {name.lower() for name in names}


def _usual_name(upstream: Upstream) -> str:
    owner = upstream.owner
    return f"{owner.kind.lower()}/{owner.path}" if owner else upstream.name
