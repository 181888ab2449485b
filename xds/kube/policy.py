"""LocalityPolicy. An unset field is None, and is inherited."""

from typing import Annotated, Literal

from msgspec import Meta

from xds.kube.core import Port
from xds.kube.duration import Duration
from xds.kube.meta import Fields, Kind, Object
from xds.model.cluster import MAX_RETRIES
from xds.model.location import Level

GROUP = "zonewise.dev"

Percent = Annotated[int, Meta(ge=0, le=100)]
Count = Annotated[int, Meta(ge=1, le=1000)]
# Printable ASCII with no space, which Envoy takes in any header.
Word = Annotated[str, Meta(pattern=r"^[!-~]+$", max_length=1024)]
UrlPath = Annotated[str, Meta(pattern=r"^/[!-~]*$", max_length=1024)]
HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$", max_length=256)]


def doc(description: str) -> Meta:
    """What `kubectl explain` says of a field."""
    return Meta(description=description)


class OurFields(Fields, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of one of our own kinds, where an unknown field is a misspelt one."""


class TargetRef(OurFields, frozen=True, kw_only=True):
    kind: Literal[
        "Gateway",
        "HTTPRoute",
        "GRPCRoute",
        "TCPRoute",
        "TLSRoute",
        "UDPRoute",
        "Service",
        "ServiceImport",
        "Backend",
    ]
    name: str
    group: Annotated[
        str | None, doc("Needed only for Envoy Gateway's Backend: gateway.envoyproxy.io.")
    ] = None


class Balanced(OurFields, frozen=True, kw_only=True):
    tolerance_percent: Annotated[
        Annotated[int, Meta(ge=0, le=1000)] | None,
        doc("How far above the mean a pod's load may be. 10 if nothing sets it."),
    ] = None
    max_requests_per_endpoint: Annotated[
        Annotated[float, Meta(gt=0, le=1e9)] | None,
        doc("Requests a second that one pod can take. A zone keeps as much as its pods can."),
    ] = None
    demand: Annotated[
        dict[str, Annotated[float, Meta(ge=0, le=1e12)]] | None,
        doc("Fixed shares of the requests by zone, used instead of measured ones."),
    ] = None


class BackupRef(OurFields, frozen=True, kw_only=True):
    name: str
    namespace: Annotated[str, doc("Another namespace needs a ReferenceGrant.")] = ""
    group: Annotated[str, doc("Empty for a Service, zonewise.dev for a Backend.")] = ""
    kind: Annotated[str, doc("Service, ServiceImport or Backend.")] = "Service"
    port: Annotated[Port | None, doc("If unset, the port named like the primary's.")] = None
    weight: Annotated[int, Meta(ge=0, le=1_000_000), doc("Against the others of its tier.")] = 1


class Failover(OurFields, frozen=True, kw_only=True):
    below_ready_percent: Annotated[
        Percent | None,
        doc("Below this share of ready primaries, the first backups serve beside them."),
    ] = None
    backend_refs: Annotated[
        Annotated[tuple[BackupRef, ...], Meta(max_length=16)] | None,
        doc("Backups of the targeted Service, wherever a rule gives it none."),
    ] = None


class ActiveCheck(OurFields, frozen=True, kw_only=True):
    type: Annotated[
        Literal["HTTP", "GRPC", "TCP", "Disabled"],
        doc("GRPC makes the proxy speak HTTP/2 to the backend."),
    ]
    path: Annotated[UrlPath | None, doc("HTTP: the path to GET. / if unset.")] = None
    expected_statuses: Annotated[
        Annotated[tuple[Annotated[int, Meta(ge=100, le=599)], ...], Meta(max_length=16)] | None,
        doc("HTTP: the statuses that pass. Any 2xx if unset."),
    ] = None
    service: Annotated[Word | None, doc("GRPC: the service to ask about.")] = None
    host: Annotated[Word | None, doc("HTTP and GRPC: the backend's own name if unset.")] = None
    interval: Annotated[Duration | None, doc("At least 100ms. 5s if unset.")] = None
    timeout: Annotated[Duration | None, doc("At most 10s. 2s if unset.")] = None
    unhealthy_threshold: Annotated[
        Count | None, doc("Failed checks in a row before an endpoint leaves. 2 if unset.")
    ] = None
    healthy_threshold: Annotated[
        Count | None, doc("Passed checks in a row before it returns. 1 if unset.")
    ] = None


class PassiveCheck(OurFields, frozen=True, kw_only=True):
    consecutive_failures: Annotated[
        Annotated[int, Meta(ge=0, le=1000)] | None,
        doc("Requests in a row with no answer that eject. 0: never. 10 by default."),
    ] = None
    consecutive_server_errors: Annotated[
        Annotated[int, Meta(ge=0, le=1000)] | None,
        doc("5xx answers in a row that eject. 0, the default: never."),
    ] = None
    ejection_time: Annotated[
        Duration | None, doc("What each ejection in a row adds to its length. 2s by default.")
    ] = None
    max_ejection_time: Annotated[Duration | None, doc("The longest one. 10s by default.")] = None
    max_ejection_percent: Annotated[
        Percent | None, doc("How many endpoints may be out at once. 100 by default.")
    ] = None


class HealthCheck(OurFields, frozen=True, kw_only=True):
    active: Annotated[
        ActiveCheck | None,
        doc("Probes from each proxy, inherited whole. By default none for HTTP/1 pods."),
    ] = None
    passive: Annotated[PassiveCheck, doc("Ejection by the fate of requests.")] = PassiveCheck()


class RetrySpec(OurFields, frozen=True, kw_only=True):
    attempts: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_RETRIES)] | None,
        doc("Retries after the first try. 0 turns them off. 7 by default, or 17 with backups."),
    ] = None
    backoff: Annotated[Duration | None, doc("The base wait between tries. 5ms by default.")] = None
    per_try_timeout: Annotated[Duration | None, doc("Of each try's wait for a response.")] = None
    also_on: Annotated[
        Annotated[
            tuple[
                Literal["Reset", "IdempotentReset", "GatewayError", "ServerError", "Unavailable"],
                ...,
            ],
            Meta(max_length=5),
        ]
        | None,
        doc("Failures to retry although the backend may have processed the request."),
    ] = None


class LoadBalancer(OurFields, frozen=True, kw_only=True):
    type: Annotated[
        Literal["RoundRobin", "LeastRequest", "Random", "ConsistentHash"],
        doc("ConsistentHash reads the header, else the cookie, else the client's address."),
    ]
    header: Annotated[HeaderName | None, doc("ConsistentHash: the header to hash.")] = None
    cookie: Annotated[HeaderName | None, doc("ConsistentHash: the cookie to hash.")] = None


class AutoDrain(OurFields, frozen=True, kw_only=True):
    mode: Annotated[
        Literal["Observe", "Enabled", "Disabled"] | None,
        doc("Enabled, the default, moves traffic off failing or slow pods. Observe only says so."),
    ] = None
    error_percent: Annotated[
        Annotated[int, Meta(ge=1, le=100)] | None,
        doc("How many points more of its requests a sick pod fails. 10 if nothing sets it."),
    ] = None
    latency_factor: Annotated[
        Annotated[float, Meta(ge=1.5, le=1000)] | None,
        doc("How many times slower a sick pod is. 2 if nothing sets it."),
    ] = None


Limit = Annotated[int, Meta(ge=1, le=1_000_000_000)]


class CircuitBreakerLimits(OurFields, frozen=True, kw_only=True):
    max_connections: Annotated[Limit | None, doc("Open connections.")] = None
    max_pending_requests: Annotated[Limit | None, doc("Requests that await a connection.")] = None
    max_requests: Annotated[Limit | None, doc("Requests in flight.")] = None
    max_retries: Annotated[Limit | None, doc("Retries in flight.")] = None


class LocalityPolicySpec(OurFields, frozen=True, kw_only=True):
    target_refs: Annotated[
        tuple[TargetRef, ...],
        Meta(min_length=1, max_length=16),
        doc("What it applies to, in its own namespace. A route beats a backend beats a Gateway."),
    ]
    mode: Annotated[
        Literal["PreferZone", "Balanced", "Disabled"] | None,
        doc("PreferZone keeps traffic near. Balanced does too, as far as pods stay evenly loaded."),
    ] = None
    levels: Annotated[
        Annotated[tuple[Level, ...], Meta(max_length=4)] | None,
        doc("The kinds of nearness that count. Zone and Region if nothing sets it."),
    ] = None
    min_endpoints: Annotated[
        Annotated[int, Meta(ge=1, le=1_000_000)] | None,
        doc("With fewer ready, the nearest group takes in the next. 1 if nothing sets it."),
    ] = None
    min_ready_percent: Annotated[
        Percent | None,
        doc("With less of it ready, the nearest group takes in the next. 50 if nothing sets it."),
    ] = None
    ramp_up: Annotated[
        Duration | None, doc("How long a zone or a primary that comes back takes to fill.")
    ] = None
    balanced: Annotated[Balanced, doc("Settings of the Balanced mode.")] = Balanced()
    failover: Annotated[Failover, doc("When backups serve, and a Service's own.")] = Failover()
    overprovisioning_factor: Annotated[
        Annotated[int, Meta(ge=1, le=1_000_000)] | None,
        doc("A priority spills once its healthy share times this is under 100. 140 by default."),
    ] = None
    health_check: Annotated[HealthCheck, doc("When a proxy drops an endpoint.")] = HealthCheck()
    retry: Annotated[RetrySpec, doc("Retries of requests that are safe to repeat.")] = RetrySpec()
    connect_timeout: Annotated[
        Duration | None, doc("TLS included. By default 500ms for pods without TLS, else 2s.")
    ] = None
    load_balancer: Annotated[
        LoadBalancer | None, doc("The choice inside a priority. RoundRobin by default.")
    ] = None
    idle_timeout: Annotated[
        Duration | None,
        doc("Of a connection to the backend. Keep it under the backend's own. 1h by default."),
    ] = None
    circuit_breakers: Annotated[
        CircuitBreakerLimits,
        doc("Limits for each proxy and backend, past which it answers 503. 65536 each by default."),
    ] = CircuitBreakerLimits()
    auto_drain: Annotated[AutoDrain, doc("Moving traffic off a sick zone.")] = AutoDrain()
    max_connection_age: Annotated[
        Duration | None,
        doc(
            "TCPRoute and TLSRoute: close a connection after this, plus up to 25%. Off by default."
        ),
    ] = None


class LocalityPolicy(Object, frozen=True, kw_only=True):
    """How traffic to a backend prefers zones, fails over and is checked."""

    KIND = Kind(GROUP, ("v1alpha1",), "LocalityPolicy", "localitypolicies")

    spec: LocalityPolicySpec
