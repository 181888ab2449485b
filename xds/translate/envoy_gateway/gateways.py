"""Envoy Gateway's Gateways: their listeners, and whether their proxies are ready for a patch."""

import re
from collections.abc import Iterator

from xds.graph.view import Index, View
from xds.kube.envoy_gateway import EnvoyProxy, ProxyPod
from xds.kube.foreign import BackendTrafficPolicy
from xds.kube.gateway import Gateway, GatewayClass
from xds.model.envoy_gateway import SOURCE_CLUSTER
from xds.model.ref import Ref
from xds.translate.gateway.gateways import gateway_state
from xds.translate.gateway.listener_sets import listener_sets
from xds.translate.gateway.listeners import Listener, read_listeners
from xds.translate.guards.foreign import attached_to

TESTED_VERSION = "1.9"
_CONTROLLER = "gateway.envoyproxy.io/gatewayclass-controller"

_PODS_BY_GATEWAY = Index(ProxyPod, lambda pod: [pod.gateway])
_PODS_BY_ACCOUNT = Index(
    ProxyPod, lambda pod: [f"system:serviceaccount:{pod.key[0]}:{pod.spec.service_account_name}"]
)


def their_gateways(view: View) -> tuple[Ref, ...]:
    if not view.settings.envoy_gateway:
        return ()
    return tuple(each.ref for each in view.all(Gateway) if view.derive(is_theirs, each.ref))


def is_theirs(view: View, ref: Ref) -> bool:
    """Whether Envoy Gateway serves the Gateway: by its class, or by its pods."""
    gateway = view.get(Gateway, ref.namespace, ref.name) if view.settings.envoy_gateway else None
    if gateway is None or view.derive(gateway_state, ref):
        return False
    gateway_class = view.get(GatewayClass, "", gateway.spec.gateway_class_name)
    by_class = gateway_class is not None and gateway_class.spec.controller_name == _CONTROLLER
    return by_class or bool(view.find(_PODS_BY_GATEWAY, ref))


def gateways_of_account(view: View, username: str) -> frozenset[Ref]:
    """The Gateways whose proxies run as this service account."""
    gateways = (pod.gateway for pod in view.find(_PODS_BY_ACCOUNT, username))
    return frozenset(ref for ref in gateways if ref and view.derive(is_theirs, ref))


def their_listeners(view: View, ref: Ref) -> tuple[Listener, ...]:
    """A Gateway's own listeners, and then those of its ListenerSets."""
    gateway = view.get(Gateway, ref.namespace, ref.name)
    if gateway is None or not view.derive(is_theirs, ref):
        return ()
    own = read_listeners(view, gateway, gateway)
    return (*own, *(x for each in listener_sets(view, gateway, own) for x in each.listeners))


def gateway_policies(view: View, gateway: Ref) -> tuple[BackendTrafficPolicy, ...]:
    """Those on the whole Gateway, whose settings every merged cluster gets."""
    whole = (each.policy for each in attached_to(view, gateway) if not each.section)
    return tuple(policy for policy in whole if isinstance(policy, BackendTrafficPolicy))


def gateway_obstacle(view: View, gateway: Ref) -> str:
    """Why none of a Gateway's clusters can be patched. Empty if they can."""
    causes = (*_in_pods(view, gateway), *_in_settings(view, gateway))
    return causes[0] if causes else ""


def is_set_up(view: View, gateway: Ref) -> bool:
    """Whether some proxy of the Gateway looks for us."""
    return any(map(_has_bootstrap, view.find(_PODS_BY_GATEWAY, gateway)))


def _has_bootstrap(pod: ProxyPod) -> bool:
    return any(SOURCE_CLUSTER in arg for arg in pod.container("envoy").args)


def _in_pods(view: View, gateway: Ref) -> Iterator[str]:
    pods = [pod for pod in view.find(_PODS_BY_GATEWAY, gateway) if not pod.ended]
    if not pods:
        yield (
            f"it has no proxy of its own in the namespace {view.settings.envoy_gateway};"
            " mergeGateways and the GatewayNamespace mode are not supported"
        )
    for pod in pods:
        image = pod.container("shutdown-manager").image
        if not re.search(rf":v?{re.escape(TESTED_VERSION)}\.\d+(@|$)", image):
            yield (
                f"{pod.ref} comes from {image!r}, and only Envoy Gateway {TESTED_VERSION} is known"
            )
        if not _has_bootstrap(pod):  # it would reject a patched cluster
            yield (
                f"{pod.ref} lacks the bootstrap of deploy/envoy-gateway-values.yaml; give Envoy"
                " Gateway those values, and any EnvoyProxy of yours `mergeType: StrategicMerge`"
            )


def _in_settings(view: View, ref: Ref) -> Iterator[str]:
    """What Envoy Gateway enforces through its endpoints, which ours would replace."""
    for proxy in _envoy_proxies(view, ref):
        if proxy.spec.routing_type == "Service":
            yield f"{proxy.ref} routes to the addresses of Services, not to pods"
    for policy in view.derive(gateway_policies, ref):
        spec, balancer = policy.spec, policy.spec.load_balancer
        if spec.routing_type == "Service":
            yield f"{policy.ref} routes to the addresses of Services, not to pods"
        if balancer.type not in ("", "LeastRequest", "RoundRobin", "Random"):
            yield f"{policy.ref} chooses pods by {balancer.type}, which priorities would override"
        if balancer.endpoint_override is not None:
            yield f"{policy.ref} lets requests choose their pods"
        if balancer.zone_aware.weighted_zones:
            yield f"{policy.ref} gives zones weights of its own"
        if spec.health_check.active.overrides is not None:
            yield f"{policy.ref} checks health on another port"


def _envoy_proxies(view: View, ref: Ref) -> Iterator[EnvoyProxy]:
    gateway = view.get(Gateway, ref.namespace, ref.name)
    if gateway is None:
        return
    of_class = view.get(GatewayClass, "", gateway.spec.gateway_class_name)
    for named in (
        gateway.spec.infrastructure.parameters_ref,
        of_class.spec.parameters_ref if of_class else None,
    ):
        if named and (found := view.get(EnvoyProxy, named.namespace or ref.namespace, named.name)):
            yield found
