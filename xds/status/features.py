"""The features that a GatewayClass claims, by the names of the conformance suite."""

from xds.model.settings import Settings
from xds.translate.optional_kinds import is_enabled

SUPPORTED_FEATURES = (
    "BackendTLSPolicy",
    "BackendTLSPolicySANValidation",
    "GRPCRoute",
    "GRPCRouteNamedRouteRule",
    "Gateway",
    "GatewayAddressEmpty",
    "GatewayBackendClientCertificate",
    "GatewayFrontendClientCertificateValidation",
    "GatewayFrontendClientCertificateValidationInsecureFallback",
    "GatewayHTTPListenerIsolation",
    "GatewayHTTPSListenerDetectMisdirectedRequests",
    "GatewayPort8080",
    "HTTPRoute",
    "HTTPRoute303RedirectStatusCode",
    "HTTPRoute307RedirectStatusCode",
    "HTTPRoute308RedirectStatusCode",
    "HTTPRouteBackendProtocolH2C",
    "HTTPRouteBackendProtocolWebSocket",
    "HTTPRouteBackendRequestHeaderModification",
    "HTTPRouteBackendTimeout",
    "HTTPRouteCORS",
    "HTTPRouteDestinationPortMatching",
    "HTTPRouteHostRewrite",
    "HTTPRouteMethodMatching",
    "HTTPRouteNamedRouteRule",
    "HTTPRouteParentRefPort",
    "HTTPRoutePathRedirect",
    "HTTPRoutePathRewrite",
    "HTTPRoutePortRedirect",
    "HTTPRouteQueryParamMatching",
    "HTTPRouteRequestMirror",
    "HTTPRouteRequestMultipleMirrors",
    "HTTPRouteRequestPercentageMirror",
    "HTTPRouteRequestTimeout",
    "HTTPRouteResponseHeaderModification",
    "HTTPRouteRetry",
    "HTTPRouteRetryBackendTimeout",
    "HTTPRouteRetryConnectionError",
    "HTTPRouteSchemeRedirect",
    "ReferenceGrant",
)
_BY_OPTIONAL_KIND = {
    "ListenerSet": ("ListenerSet",),
    "TCPRoute": ("TCPRoute",),
    "TLSRoute": ("TLSRoute", "TLSRouteModeMixed", "TLSRouteModeTerminate"),
    "UDPRoute": ("UDPRoute",),
}


def supported_features(settings: Settings) -> list[str]:
    """The names of the features that we support, sorted as Gateway API requires."""
    features = list(SUPPORTED_FEATURES)
    for kind, names in _BY_OPTIONAL_KIND.items():
        features += names if is_enabled(settings, kind) else ()
    if settings.provision:
        features += ("GatewayInfrastructure", "GatewayStaticAddresses")
    return sorted(features)
