"""The kinds that we do not read, in the API groups that also have guards.

A manifest of any other kind in these groups is an error: it may be a guard with a misspelt kind.
"""

from xds.kube.backend import ENVOY_GATEWAY_GROUP
from xds.kube.foreign import KGATEWAY_GROUP
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.policy import GROUP

OTHER_KINDS: dict[str, tuple[str, ...]] = {
    GROUP: (),
    GATEWAY_GROUP: ("BackendLBPolicy", "BackendTrafficPolicy", "Mesh", "ReferencePolicy"),
    ENVOY_GATEWAY_GROUP: ("EnvoyGateway", "EnvoyProxy", "HTTPRouteFilter"),
    KGATEWAY_GROUP: (
        "Backend",
        "BackendConfigPolicy",
        "DirectResponse",
        "GatewayExtension",
        "GatewayParameters",
    ),
    "agentgateway.dev": ("AgentgatewayBackend", "AgentgatewayModel", "AgentgatewayParameters"),
    "extensions.istio.io": (),
    "networking.istio.io": (
        "DestinationRule",
        "Gateway",
        "ProxyConfig",
        "ServiceEntry",
        "Sidecar",
        "VirtualService",
        "WorkloadEntry",
        "WorkloadGroup",
    ),
    "security.istio.io": ("PeerAuthentication",),
}
