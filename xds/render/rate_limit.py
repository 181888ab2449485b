"""The rate limit filter of a Gateway.

One filter holds the token buckets of all its limits, and comes by ECDS. A route's metadata names
its limit. Buckets in route configuration would be one for each match and hostname, and Envoy would
refill them whenever any route changed.
"""

import json
from collections.abc import Sequence
from datetime import timedelta
from math import ceil

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.route import v3 as rds
from envoy_data_plane.envoy.extensions.common.ratelimit import v3 as common
from envoy_data_plane.envoy.extensions.filters.http.local_ratelimit.v3 import LocalRateLimit
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.type.metadata.v3 import MetadataKey, MetadataKeyPathSegment
from envoy_data_plane.envoy.type.v3 import FractionalPercent, TokenBucket
from envoy_data_plane.google.protobuf import Any, Struct, Value

from xds.model.resource import Resource, version_of
from xds.model.route_policy import RateLimit
from xds.render.ads import ads_source
from xds.render.wire import integer, text

FILTER = "zonewise.rate_limit"
_EXPRESSION = "type.googleapis.com/envoy.extensions.rate_limit_descriptors.expr.v3.Descriptor"

# These two bound the memory that clients can make one limit take.
_CLIENTS_REMEMBERED = 10_000
_LONGEST_VALUE = 4096


def idle_filter() -> HttpFilter:
    unlimited = Any.pack(LocalRateLimit(stat_prefix="rate_limit"))
    source = core.ExtensionConfigSource(
        config_source=ads_source(),
        type_urls=[unlimited.type_url],
        default_config=unlimited,
        apply_default_config_without_warming=True,
    )
    return HttpFilter(name=FILTER, config_discovery=source, disabled=True)


def route_metadata(limit: RateLimit) -> core.Metadata:
    wait = ceil(round(limit.seconds / limit.requests, 9))  # until the next token
    fields = {_key_name(limit): limit.name, "retry_after": str(max(wait, 1))}
    values = {key: Value(string_value=value) for key, value in fields.items()}
    return core.Metadata(filter_metadata={FILTER: Struct(values)})


def rate_limit_filter(limits: Sequence[RateLimit]) -> Resource:
    always = core.RuntimeFractionalPercent(default_value=FractionalPercent(100))
    retry_after = core.HeaderValue("retry-after", f"%METADATA(ROUTE:{FILTER}:retry_after)%")
    by_key = {_key_name(limit): limit for limit in limits}
    config = LocalRateLimit(
        stat_prefix="rate_limit",
        filter_enabled=always,
        filter_enforced=always,
        rate_limits=[rds.RateLimit(actions=_actions(each)) for each in by_key.values()],
        descriptors=[each for limit in limits for each in _buckets(limit)],
        max_dynamic_descriptors=_CLIENTS_REMEMBERED,
        response_headers_to_add=[core.HeaderValueOption(retry_after)],
        rate_limited_as_resource_exhausted=True,
    )
    body = bytes(core.TypedExtensionConfig(FILTER, Any.pack(config)))
    return Resource(FILTER, version_of(body), body)


def _key_name(limit: RateLimit) -> str:
    """The same for limits that count requests apart in the same way."""
    return f"{'client' if limit.by_client else 'all'}/{limit.by_header}"


def _actions(limit: RateLimit) -> list[rds.RateLimitAction]:
    """Makes a request's descriptor, if its route has a limit with this one's key."""
    name = rds.RateLimitActionMetaData(
        descriptor_key="limit",
        metadata_key=MetadataKey(FILTER, [MetadataKeyPathSegment(key=_key_name(limit))]),
        source=rds.RateLimitActionMetaDataSource.ROUTE_ENTRY,
    )
    actions = [rds.RateLimitAction(metadata=name)]
    if limit.by_client:
        mask = rds.RateLimitActionMaskedRemoteAddress(32, 64)
        actions.append(rds.RateLimitAction(masked_remote_address=mask))
    if limit.by_header:
        value = f"request.headers[{json.dumps(limit.by_header)}]"
        bounded = f"size({value}) <= {_LONGEST_VALUE} ? {value} : ''"
        # The descriptor_key, skip_if_error and text. A missing header is an error.
        fields = text(1, "header") + integer(2, 1) + text(3, bounded)
        extension = core.TypedExtensionConfig(
            "envoy.rate_limit_descriptors.expr", Any(_EXPRESSION, fields)
        )
        actions.append(rds.RateLimitAction(extension=extension))
    return actions


def _buckets(limit: RateLimit) -> list[common.LocalRateLimitDescriptor]:
    """An entry with no value gives each of its values a bucket."""
    entry = common.RateLimitDescriptorEntry
    keys = [[entry("limit", limit.name), *[entry("masked_remote_address")] * limit.by_client]]
    if limit.by_header:  # the first key is then for requests without it, which must not escape
        keys.append([*keys[0], entry("header")])
    bucket = TokenBucket(limit.burst, limit.requests, timedelta(seconds=limit.seconds))
    return [common.LocalRateLimitDescriptor(entries=each, token_bucket=bucket) for each in keys]
