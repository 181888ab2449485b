"""RoutePolicy: source ranges, a rate limit, a body limit and compression. Unset fields are None."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta

from xds.kube.duration import Duration
from xds.kube.meta import Kind, Object
from xds.kube.policy import GROUP, HeaderName, OurFields, doc
from xds.kube.spelling import quoted
from xds.model.networks import canonical_range
from xds.model.problem import Problem

SIZE_PATTERN = r"^([0-9]{1,9}(?:\.[0-9]{1,3})?)(k|M|G|Ki|Mi|Gi)?$"
MAX_RANGES = 1024

_UNITS = {None: 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30}

Size = Annotated[int, Meta(ge=0, le=1 << 60)] | Annotated[str, Meta(pattern=SIZE_PATTERN)]
Ranges = Annotated[tuple[Annotated[str, Meta(max_length=64)], ...], Meta(max_length=MAX_RANGES)]
Requests = Annotated[int, Meta(ge=1, le=1_000_000_000)]
Encoding = Literal["Gzip", "Brotli", "Zstd"]


class RouteTarget(OurFields, frozen=True, kw_only=True, omit_defaults=True):
    group: Literal["gateway.networking.k8s.io"] | None = None
    kind: Literal[
        "Gateway", "ListenerSet", "HTTPRoute", "GRPCRoute", "TCPRoute", "TLSRoute", "UDPRoute"
    ]
    name: str
    section_name: Annotated[str, doc("One listener or rule. All of them if unset.")] = ""


class SourceRanges(OurFields, frozen=True, kw_only=True, omit_defaults=True):
    allow: Annotated[Ranges | None, doc("CIDRs or addresses. Every client if unset.")] = None
    deny: Annotated[Ranges | None, doc("These are refused, even if they are allowed.")] = None


class RateLimitSpec(OurFields, frozen=True, kw_only=True, omit_defaults=True):
    requests: Requests
    per: Duration
    burst: Annotated[Requests | None, doc("How many may come at once. requests if unset.")] = None
    by_client: Annotated[bool, doc("Count each IPv4 address and IPv6 /64 apart.")] = False
    by_header: Annotated[HeaderName | None, doc("Count each value of this header apart.")] = None


class Compression(OurFields, frozen=True, kw_only=True, omit_defaults=True):
    encodings: Annotated[
        Annotated[tuple[Encoding, ...], Meta(max_length=3)] | None,
        doc("All three if unset. An empty list turns compression off."),
    ] = None


class RouteFeatures(OurFields, frozen=True, kw_only=True, omit_defaults=True):
    """What a RoutePolicy does, apart from where."""

    sources: Annotated[
        SourceRanges | None, doc("A client must pass those of every policy that applies.")
    ] = None
    rate_limit: Annotated[
        RateLimitSpec | None, doc("For each target, in each proxy. Further requests get 429.")
    ] = None
    max_request_body: Annotated[
        Size | None, doc("Such as 4Mi. Larger requests get 413. 0 is no limit.")
    ] = None
    compression: Annotated[Compression | None, doc("Of responses that hold text.")] = None

    @property
    def is_empty(self) -> bool:
        """Whether it sets nothing, as when its file is cut short or a field is pruned."""
        return all(getattr(self, name) is None for name in RouteFeatures.__struct_fields__)


class RoutePolicySpec(RouteFeatures, frozen=True, kw_only=True):
    """The targets, and what is asked of their traffic."""

    target_refs: Annotated[
        tuple[RouteTarget, ...],
        Meta(min_length=1, max_length=16),
        doc("In its own namespace. A rule beats its route, then a listener, then its Gateway."),
    ]


class RoutePolicy(Object, frozen=True, kw_only=True):
    """Source ranges, a rate limit, a limit on request bodies, and compression of responses."""

    KIND = Kind(GROUP, ("v1alpha1",), "RoutePolicy", "routepolicies")

    spec: RoutePolicySpec


def size_in_bytes(size: int | str) -> int:
    found = re.fullmatch(SIZE_PATTERN, size) if isinstance(size, str) else None
    return round(float(found[1]) * _UNITS[found[2]]) if found else int(size)


def source_errors(spec: RouteFeatures) -> Iterator[Problem]:
    """What leaves it unclear which clients a policy keeps out."""
    if spec.is_empty:
        cause = "sets none of sources, rateLimit, maxRequestBody, compression"
        yield Problem(cause, field="spec")
    if spec.sources is None:
        return
    if spec.sources == SourceRanges():
        yield Problem("sets neither allow nor deny", field="spec.sources")
    for name, ranges in (("allow", spec.sources.allow), ("deny", spec.sources.deny)):
        for index, text in enumerate(ranges or ()):
            if canonical_range(text) is None:
                cause = f"{quoted(text)} is not an address, or a CIDR with its host bits at 0"
                yield Problem(cause, field=f"spec.sources.{name}[{index}]")
