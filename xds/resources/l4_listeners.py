"""The TCP, TLS and UDP listeners of a proxy's Gateway."""

from xds.graph.view import View
from xds.model.client import ClientSettings
from xds.model.listener import L4Chain, L4Forwarding
from xds.model.proxy import Binding
from xds.model.ref import Ref
from xds.model.resource import Resource, version_of
from xds.render.l4_sources import chains_by_source
from xds.render.tcp_proxy import (
    discovered_filter,
    filter_chain,
    filter_config,
    inline_filter,
    tcp_listener,
    tcp_proxy,
)
from xds.render.udp_proxy import udp_listener
from xds.translate.clusters.l4_forwarding import l4_forwarding
from xds.translate.gateway.filter_chains import listeners_by_name
from xds.translate.gateway.l4_chains import l4_chains
from xds.translate.guards.closing import refuses_connections
from xds.translate.policies.client import settings_of
from xds.translate.policies.route import admitted_by_chain


def l4_listener(
    view: View, gateway: Ref, name: str, binding: Binding, https: Resource | None
) -> Resource | None:
    """A port's listener. TLS chains join `https`, which has the port's HTTP or HTTPS chains."""
    chains = view.derive(l4_chains, gateway, name)
    if not chains:
        return https
    spec = view.derive(listeners_by_name, gateway)[name][0].spec
    if spec.protocol == "UDP":
        forwarding, clusters = _forwarding(view, gateway, chains[0], spec.port)
        admitted = admitted_by_chain(view, gateway, chains[0])
        body = udp_listener(name, spec.port, binding, forwarding, admitted)
        return Resource(name, version_of(body), body, clusters)
    by_sni = spec.protocol != "TCP"
    parts = [
        view.derive(_encode_chain, gateway, chain, spec.port, by_sni, binding.ecds)
        for chain in chains
    ]
    client = _client_settings(view, gateway, chains[0], spec.port)
    head = https.body if https else tcp_listener(name, spec.port, binding, by_sni, client)
    body = b"".join([head, *(encoded for encoded, _ in parts)])
    clusters = frozenset(https.clusters if https else ()).union(*(used for _, used in parts))
    return Resource(name, version_of(body), body, clusters)


def tcp_filter(view: View, gateway: Ref, name: str) -> Resource | None:
    """The TCP proxy of one route on one listener, for proxies that take it by ECDS."""
    found = view.derive(_chains_by_filter, gateway).get(name)
    return view.derive(_encode_filter, gateway, *found) if found else None


def _encode_filter(
    view: View, gateway: Ref, chain: L4Chain, port: int, by_sni: bool
) -> Resource | None:
    forwarding, clusters = _forwarding(view, gateway, chain, port)
    if forwarding is None:
        return None
    name, client = _filter_name(chain), _client_settings(view, gateway, chain, port)
    body = filter_config(name, tcp_proxy(forwarding, port, by_sni, client))
    return Resource(name, version_of(body), body, clusters)


def _chains_by_filter(view: View, gateway: Ref) -> dict[str, tuple[L4Chain, int, bool]]:
    """Each TCP or TLS chain with its port, and whether it is chosen by SNI."""
    return {
        _filter_name(chain): (chain, spec.port, spec.protocol != "TCP")
        for name, listeners in view.derive(listeners_by_name, gateway).items()
        if (spec := listeners[0].spec).protocol != "UDP"
        for chain in view.derive(l4_chains, gateway, name)
        if chain.route
    }


def _filter_name(chain: L4Chain) -> str:
    assert chain.route
    return f"{chain.route.kind.lower()}/{chain.route.path}/{chain.listener}"


def _encode_chain(
    view: View, gateway: Ref, chain: L4Chain, port: int, by_sni: bool, ecds: bool
) -> tuple[bytes, frozenset[str]]:
    """A filter chain, and the clusters that the listener itself names for it."""
    forwarding, clusters = _forwarding(view, gateway, chain, port)
    client = _client_settings(view, gateway, chain, port)
    refusing = filter_chain(chain, None, by_sni, client)
    if forwarding is None:
        return refusing, clusters
    if ecds:
        proxy, clusters = discovered_filter(_filter_name(chain)), frozenset()
    else:
        proxy = inline_filter(tcp_proxy(forwarding, port, by_sni, client))
    serving = filter_chain(chain, proxy, by_sni, client)
    return chains_by_source(admitted_by_chain(view, gateway, chain), serving, refusing), clusters


def _client_settings(view: View, gateway: Ref, chain: L4Chain, port: int) -> ClientSettings:
    return view.derive(settings_of, gateway, port, (chain.listener,))


def _forwarding(
    view: View, gateway: Ref, chain: L4Chain, port: int
) -> tuple[L4Forwarding | None, frozenset[str]]:
    """Where a chain's traffic goes, or None to refuse it, and the clusters that it uses."""
    if refuses_connections(view, gateway, chain):
        return None, frozenset()
    found = view.derive(l4_forwarding, chain.route, gateway, port) if chain.route else None
    return found or (None, frozenset())
