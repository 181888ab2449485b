"""The TCP, TLS and UDP listeners of a proxy's Gateway."""

from xds.graph.view import View
from xds.model.client import ClientSettings
from xds.model.listener import L4Chain, L4Forwarding
from xds.model.proxy import Binding
from xds.model.ref import Ref
from xds.model.resource import Resource, version_of
from xds.render.tcp_proxy import filter_chain, tcp_listener
from xds.render.udp_proxy import udp_listener
from xds.translate.clusters.l4_forwarding import l4_forwarding
from xds.translate.gateway.filter_chains import listeners_by_name
from xds.translate.gateway.l4_chains import l4_chains
from xds.translate.guards.closing import refuses_connections
from xds.translate.policies.client import settings_of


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
        body = udp_listener(name, spec.port, binding, forwarding)
        return Resource(name, version_of(body), body, clusters)
    by_sni = spec.protocol != "TCP"
    parts = [view.derive(_encode_chain, gateway, chain, spec.port, by_sni) for chain in chains]
    client = _client_settings(view, gateway, chains[0], spec.port)
    head = https.body if https else tcp_listener(name, spec.port, binding, by_sni, client)
    body = b"".join([head, *(encoded for encoded, _ in parts)])
    clusters = frozenset(https.clusters if https else ()).union(*(used for _, used in parts))
    return Resource(name, version_of(body), body, clusters)


def _encode_chain(
    view: View, gateway: Ref, chain: L4Chain, port: int, by_sni: bool
) -> tuple[bytes, frozenset[str]]:
    forwarding, clusters = _forwarding(view, gateway, chain, port)
    client = _client_settings(view, gateway, chain, port)
    return filter_chain(chain, forwarding, port, by_sni, client), clusters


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
