"""The settings that ClientPolicies give to a listener."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.client_policy import ClientPolicy, ClientPolicySpec
from xds.kube.duration import seconds
from xds.kube.gateway import Gateway
from xds.model.client import ClientSettings, EscapedSlashes, LogFormat, ProxyProtocol, Underscores
from xds.model.listener import FilterChain
from xds.model.networks import canonical_range
from xds.model.ref import Ref
from xds.translate.precedence import AttachedPolicies, Target, inherit

PER_PORT = ("proxy_protocol", "buffer_bytes")  # needed before a client has named a hostname
DEFAULT_MIN_TLS = "TLSv1.2"


def client_targets(policy: ClientPolicy) -> list[Target]:
    """A policy's Gateways, each with the name of one listener or an empty one for all."""
    namespace = policy.metadata.namespace
    return [(Ref("Gateway", namespace, t.name), t.section_name) for t in policy.spec.target_refs]


_POLICIES = AttachedPolicies(ClientPolicy, client_targets)


def chain_settings(view: View, gateway: Ref, chain: FilterChain) -> ClientSettings:
    return settings_of(view, gateway, chain.port, tuple(name for name, _ in chain.listeners))


def settings_of(view: View, gateway: Ref, port: int, listeners: tuple[str, ...]) -> ClientSettings:
    """The client settings of those listeners of one port that share a filter chain."""
    on_port = [
        name for name, number in view.derive(listener_ports, gateway).items() if number == port
    ]
    own = _inherited(view, gateway, (name for name in on_port if name in listeners))
    shared = _inherited(view, gateway, on_port)
    settings = replace(own, **{field: getattr(shared, field) for field in PER_PORT})
    if settings.max_tls and settings.max_tls < (settings.min_tls or DEFAULT_MIN_TLS):
        return replace(settings, max_tls="")  # no client could connect, so the minimum wins
    return settings


def listener_ports(view: View, gateway: Ref) -> dict[str, int]:
    """The Gateway's own listeners that take connections, by name."""
    found = view.get(Gateway, gateway.namespace, gateway.name)
    listeners = found.spec.listeners if found else ()
    return {each.name: each.port for each in listeners if each.protocol != "UDP"}


def logs_requests(view: View, gateway: Ref) -> bool:
    """Whether any listener may have an access log, which then needs labels on the endpoints."""
    policies = _POLICIES.on(view, gateway, *view.derive(listener_ports, gateway))
    return any(p.spec.access_log and p.spec.access_log.format != "Disabled" for p in policies)


def client_policies_on(view: View, gateway: Ref, listener: str) -> list[ClientPolicy]:
    """The policies that name exactly this listener, or the whole Gateway, the strongest first."""
    return _POLICIES.rivals(view, gateway, listener)


def stated(spec: ClientPolicySpec) -> dict[str, object]:
    """The fields of ClientSettings that a policy sets."""
    return {field: value for field, value in _fields(spec) if value is not None}


def _inherited(view: View, gateway: Ref, listeners: Iterable[str]) -> ClientSettings:
    policies = _POLICIES.on(view, gateway, *listeners)
    return inherit(ClientSettings(), (stated(policy.spec) for policy in policies))


def _fields(spec: ClientPolicySpec) -> Iterator[tuple[str, object]]:
    headers, path, timeouts = spec.headers, spec.path, spec.timeouts
    yield "proxy_protocol", spec.proxy_protocol and ProxyProtocol(spec.proxy_protocol)
    yield "buffer_bytes", spec.buffer_kib and spec.buffer_kib << 10
    yield "underscores", headers.with_underscores and Underscores(headers.with_underscores)
    yield "max_headers", headers.max_count
    yield "max_header_kib", headers.max_kib
    yield "escaped_slashes", path.escaped_slashes and EscapedSlashes(path.escaped_slashes)
    yield "merge_slashes", path.merge_slashes
    yield "custom_methods", spec.allow_custom_methods
    yield "max_streams", spec.max_concurrent_streams
    yield "headers_timeout", timeouts.request_headers and seconds(timeouts.request_headers)
    yield "connection_idle", timeouts.connection_idle and seconds(timeouts.connection_idle)
    yield "stream_idle", timeouts.stream_idle and seconds(timeouts.stream_idle)
    yield "min_tls", spec.tls.min_version
    yield "max_tls", spec.tls.max_version
    yield "access_log", spec.access_log and LogFormat(spec.access_log.format)
    if spec.tls.alpn is not None:
        yield "alpn", tuple(name.strip() for name in spec.tls.alpn)
    if spec.upgrades is not None:
        # After an upgrade to h2c, a client's requests would pass no route and no guard.
        names = {"websocket", *(name.strip().lower() for name in spec.upgrades)} - {"h2c"}
        yield "upgrades", tuple(sorted(names))
    if forwarded := spec.forwarded_for:
        written = forwarded.trusted_ranges or ()
        ranges = tuple(sorted({found for text in written if (found := canonical_range(text))}))
        yield "trusted_ranges", ranges
        # Hops alone are believed of any peer, which a list of invalid ranges must not come to.
        yield "trusted_hops", (forwarded.trusted_hops or 0) if ranges or not written else 0
