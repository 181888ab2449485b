"""How the clusters of TCP, TLS and UDP routes differ from those of HTTP."""

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.policy import LocalityPolicySpec
from xds.model.cluster import CheckType, ClusterSettings, Probe
from xds.model.ref import Ref
from xds.translate.gateway.attachment import hosts_on
from xds.translate.gateway.filter_chains import placed_listeners


def l4_settings(
    settings: ClusterSettings,
    route: Ref,
    near: list[LocalityPolicySpec],
    far: list[LocalityPolicySpec],
) -> ClusterSettings:
    """Cluster settings for TCP or UDP. `far` are the Gateway's policies, `near` the rest."""
    probe = settings.probe
    if probe and not any(spec.health_check.active for spec in near):
        # A check that was not written for this backend would find every endpoint dead.
        if route.kind == "UDPRoute":
            probe = None
        elif probe.type is not CheckType.TCP:
            probe = Probe()
    ejection = settings.ejection
    if all(spec.health_check.passive.consecutive_failures is None for spec in near + far):
        # Only a failure to connect counts here, and only an ejection moves the next try on.
        ejection = replace(ejection, failures=1)
    return replace(settings, probe=probe, ejection=ejection)


def originates_tls(view: View, route: Ref | None, gateway: Ref) -> bool:
    """Whether BackendTLSPolicies apply: not to datagrams, nor to TLS that passes through."""
    if route is None or route.kind != "TLSRoute":
        return route is None or route.kind != "UDPRoute"
    attached = {listener for listener, _ in view.derive(hosts_on, route, gateway)}
    listeners = view.derive(placed_listeners, gateway)
    return any(each.key in attached and not each.passthrough for each in listeners)
