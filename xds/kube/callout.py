"""CalloutPolicy: the services that Envoy itself calls, each with zones and backups."""

from typing import Annotated, Literal

from msgspec import Meta

from xds.kube.core import Port
from xds.kube.duration import Duration
from xds.kube.meta import Kind, Object
from xds.kube.policy import GROUP, BackupRef, HeaderName, OurFields, UrlPath, doc

EMPTY = "sets none of authorization, processing, accessLog, tracing"

TargetKind = Literal["Gateway", "HTTPRoute", "GRPCRoute"]


class CalloutTarget(OurFields, frozen=True, kw_only=True):
    kind: TargetKind
    name: str
    group: str | None = None


class CalloutRef(BackupRef, frozen=True, kw_only=True):
    port: Annotated[Port | None, doc("Required for a Service.")] = None
    failover: Annotated[bool, doc("A backup: it serves when the others cannot.")] = False


CalloutRefs = Annotated[
    tuple[CalloutRef, ...], Meta(min_length=1, max_length=16), doc("Primaries and backups.")
]


class HttpAuthorization(OurFields, frozen=True, kw_only=True):
    path_prefix: Annotated[UrlPath | None, doc("Put before the request's own path.")] = None
    headers_to_backend: Annotated[
        tuple[HeaderName, ...],
        Meta(max_length=64),
        doc("Headers that the backend gets from a 200 answer, and never from the client."),
    ] = ()


class Authorization(OurFields, frozen=True, kw_only=True):
    backend_refs: CalloutRefs
    http: Annotated[
        HttpAuthorization | None, doc("Ask by plain HTTP, not by Envoy's gRPC service.")
    ] = None
    timeout: Annotated[Duration | None, doc("For a verdict, retries included. 5s if unset.")] = None


Extent = Literal["None", "Headers", "BufferedBody", "StreamedBody"]


class Processing(OurFields, frozen=True, kw_only=True):
    backend_refs: CalloutRefs
    request: Annotated[Extent, doc("What it is sent of a request. A body has headers.")] = "Headers"
    response: Annotated[Extent, doc("What it is sent of a response.")] = "Headers"
    fail_open: Annotated[bool, doc("Let requests pass when it cannot be reached.")] = False


class AccessLog(OurFields, frozen=True, kw_only=True):
    backend_refs: CalloutRefs


class Tracing(OurFields, frozen=True, kw_only=True):
    backend_refs: CalloutRefs
    sampling_percent: Annotated[float, Meta(ge=0, le=100), doc("Of requests to trace.")] = 100.0


class CalloutPolicySpec(OurFields, frozen=True, kw_only=True):
    target_refs: Annotated[
        tuple[CalloutTarget, ...],
        Meta(min_length=1, max_length=16),
        doc("What it applies to, in its own namespace. A route's come after its Gateway's."),
    ]
    authorization: Annotated[
        Authorization | None, doc("Asked about each request. With no answer it is denied.")
    ] = None
    processing: Annotated[Processing | None, doc("An Envoy external processor.")] = None
    access_log: Annotated[AccessLog | None, doc("OTLP over gRPC. Gateways only.")] = None
    tracing: Annotated[Tracing | None, doc("OTLP over gRPC. Gateways only.")] = None

    @property
    def is_empty(self) -> bool:
        """Whether the policy sets nothing, as when its file is cut short or a field is pruned."""
        return not (self.authorization or self.processing or self.access_log or self.tracing)


class CalloutPolicy(Object, frozen=True, kw_only=True):
    """External authorization and processing, and OpenTelemetry access logs and traces."""

    KIND = Kind(GROUP, ("v1alpha1",), "CalloutPolicy", "calloutpolicies")

    spec: CalloutPolicySpec
