"""ClientPolicy: how a Gateway or one of its listeners treats clients. Unset fields are None."""

from typing import Annotated, Literal

from msgspec import Meta, field

from xds.kube.duration import Duration
from xds.kube.meta import Kind, Object
from xds.kube.policy import GROUP, OurFields, doc

TlsVersion = Literal["TLSv1.0", "TLSv1.1", "TLSv1.2", "TLSv1.3"]
ProtocolNames = Annotated[
    tuple[Annotated[str, Meta(max_length=64, pattern=r"^[A-Za-z0-9][-A-Za-z0-9._/+]*$")], ...],
    Meta(max_length=16),
]


class ListenerRef(OurFields, frozen=True, kw_only=True):
    kind: Literal["Gateway"]
    name: str
    group: Literal["gateway.networking.k8s.io"] | None = None
    section_name: Annotated[str, doc("One listener. All of them if unset.")] = ""


class ForwardedFor(OurFields, frozen=True, kw_only=True):
    trusted_hops: Annotated[
        Annotated[int, Meta(ge=0, le=16)] | None,
        doc("How many proxies in front append to X-Forwarded-For."),
    ] = None
    trusted_ranges: Annotated[
        Annotated[tuple[Annotated[str, Meta(max_length=64)], ...], Meta(max_length=256)] | None,
        doc("The CIDRs of those proxies. No other peer's headers are believed."),
    ] = None


class Headers(OurFields, frozen=True, kw_only=True):
    with_underscores: Annotated[
        Literal["Reject", "Drop", "Allow"] | None,
        doc("What becomes of a name with an underscore. By default the request is rejected."),
    ] = None
    max_count: Annotated[Annotated[int, Meta(ge=10, le=10_000)] | None, doc("100 by default.")] = (
        None
    )
    max_kib: Annotated[
        Annotated[int, Meta(ge=1, le=8192)] | None, doc("Of all headers together. 60 by default.")
    ] = field(default=None, name="maxKiB")


class Path(OurFields, frozen=True, kw_only=True):
    escaped_slashes: Annotated[
        Literal["UnescapeAndRedirect", "UnescapeAndForward", "Keep", "Reject"] | None,
        doc("What becomes of %2F and %5C. UnescapeAndRedirect by default."),
    ] = None
    merge_slashes: Annotated[bool | None, doc("Whether // becomes /. True by default.")] = None


class Timeouts(OurFields, frozen=True, kw_only=True):
    request_headers: Annotated[Duration | None, doc("To send them. 30s by default.")] = None
    connection_idle: Annotated[Duration | None, doc("With no request. 1h by default.")] = None
    stream_idle: Annotated[
        Duration | None, doc("Of a silent request. By default 5m, and none on a GRPCRoute.")
    ] = None


class ClientTls(OurFields, frozen=True, kw_only=True):
    min_version: Annotated[TlsVersion | None, doc("TLSv1.2 by default.")] = None
    max_version: Annotated[TlsVersion | None, doc("TLSv1.3 by default.")] = None
    alpn: Annotated[
        ProtocolNames | None, doc("What a terminating TLS listener offers. Nothing by default.")
    ] = None


class StdoutLog(OurFields, frozen=True, kw_only=True):
    format: Literal["Text", "JSON", "Disabled"] = "Text"


class ClientPolicySpec(OurFields, frozen=True, kw_only=True):
    target_refs: Annotated[
        tuple[ListenerRef, ...],
        Meta(min_length=1, max_length=16),
        doc("What it applies to, in its own namespace. A listener beats a whole Gateway."),
    ]
    proxy_protocol: Annotated[
        Literal["Required", "Optional", "Disabled"] | None,
        doc("Whether connections start with a PROXY header, v1 or v2. Disabled by default."),
    ] = None
    forwarded_for: Annotated[
        ForwardedFor | None,
        doc("Whose X-Forwarded-* headers to believe, inherited whole. Nobody's by default."),
    ] = None
    headers: Annotated[Headers, doc("Of a request.")] = Headers()
    path: Annotated[Path, doc("How a path is normalized before it is matched.")] = Path()
    timeouts: Annotated[Timeouts, doc("0s is no limit.")] = Timeouts()
    allow_custom_methods: Annotated[
        bool | None, doc("Whether HTTP/1 methods that Envoy does not know pass. False by default.")
    ] = None
    max_concurrent_streams: Annotated[
        Annotated[int, Meta(ge=1, le=1_000_000)] | None,
        doc("On one HTTP/2 connection. 100 by default."),
    ] = None
    buffer_kib: Annotated[
        Annotated[int, Meta(ge=4, le=1 << 20)] | None, doc("For each connection. 32 by default.")
    ] = field(default=None, name="bufferKiB")
    tls: Annotated[ClientTls, doc("The versions and protocols that clients may use.")] = ClientTls()
    upgrades: Annotated[
        ProtocolNames | None, doc("The HTTP upgrades to pass on beside websocket. Never h2c.")
    ] = None
    access_log: Annotated[
        StdoutLog | None, doc("A line for each request, on the proxy's standard output.")
    ] = None


class ClientPolicy(Object, frozen=True, kw_only=True):
    """How a Gateway's listeners treat their clients, and the load balancer in front of them."""

    KIND = Kind(GROUP, ("v1alpha1",), "ClientPolicy", "clientpolicies")

    spec: ClientPolicySpec
