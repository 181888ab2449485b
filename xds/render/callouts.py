"""External authorization and processing.

Every listener has the filters, turned off, and route configuration turns them on. A change of
listener would reach open connections only as they drain, and until then they would go unchecked.
"""

from datetime import timedelta

from betterproto2 import Message
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.filters.http.ext_authz import v3 as authz
from envoy_data_plane.envoy.extensions.filters.http.ext_proc import v3 as proc
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.type.matcher.v3 import ListStringMatcher, RegexMatcher, StringMatcher
from envoy_data_plane.google.protobuf import Any

from xds.model.callout import FORBIDDEN, Authorization, Callouts, Destination, Extent, Processing
from xds.model.route import Comparison, Match
from xds.render.action import answer
from xds.render.match import route_match
from xds.render.retry import call_retry_policy
from xds.render.wire import nested

# A route's come after its Gateway's, so that no route's author can lift the Gateway's.
OF_GATEWAY, OF_ROUTE = "gateway", "route"

_PROCESSOR_SECONDS = 5  # for each message; Envoy has it per listener only
_BODY_MODES = {
    Extent.BUFFERED_BODY: proc.ProcessingModeBodySendMode.BUFFERED,
    Extent.STREAMED_BODY: proc.ProcessingModeBodySendMode.STREAMED,
}


def idle_filters() -> list[HttpFilter]:
    # No cluster has this name, so a proxy that ignores the route's service denies the request.
    nowhere = core.GrpcService(envoy_grpc=core.GrpcServiceEnvoyGrpc(cluster_name="nowhere"))
    every_header = ListStringMatcher([StringMatcher(safe_regex=RegexMatcher(regex=".*"))])
    authorization = authz.ExtAuthz(
        grpc_service=nowhere, allowed_headers=every_header, validate_mutations=True
    )
    processing = proc.ExternalProcessor(
        grpc_service=nowhere,
        message_timeout=timedelta(seconds=_PROCESSOR_SECONDS),
        # On another route the request would skip that route's authorization.
        route_cache_action=proc.ExternalProcessorRouteCacheAction.RETAIN,
    )
    return [
        HttpFilter(name=_filter_name(config, level), typed_config=Any.pack(config), disabled=True)
        for config in (authorization, processing)
        for level in (OF_GATEWAY, OF_ROUTE)
    ]


def denial() -> bytes:
    """The routes of a closed hostname, as fields of a VirtualHost."""
    everything = route_match(Match((), Comparison.PREFIX, ""), "", 1)
    return nested(3, nested(1, everything) + answer(FORBIDDEN))


def filter_configs(callouts: Callouts, level: str) -> dict[str, Any]:
    """A typed_per_filter_config that turns the filters of one level on."""
    configs: list[Message] = []
    if callouts.authorization:
        configs.append(_authorization(callouts.authorization))
    if callouts.processing:
        configs.append(_processing(callouts.processing))
    return {_filter_name(config, level): Any.pack(config) for config in configs}


def grpc_service(to: Destination, timeout: float, streaming: bool = False) -> core.GrpcService:
    return core.GrpcService(
        envoy_grpc=core.GrpcServiceEnvoyGrpc(
            cluster_name=to.forwarding.cluster, authority=to.authority
        ),
        timeout=None if streaming else timedelta(seconds=timeout),
        retry_policy=call_retry_policy(to.forwarding.handling.retry, timeout),
    )


def _filter_name(config: Message, level: str) -> str:
    authorizes = isinstance(config, authz.ExtAuthz | authz.ExtAuthzPerRoute)
    return f"zonewise.{level}.{'authorization' if authorizes else 'processing'}"


def _authorization(said: Authorization) -> authz.ExtAuthzPerRoute:
    to, timeout = said.to, timedelta(seconds=said.timeout)
    if not said.by_http:
        settings = authz.CheckSettings(grpc_service=grpc_service(to, said.timeout))
        return authz.ExtAuthzPerRoute(check_settings=settings)
    passed = [StringMatcher(exact=name) for name in said.headers_to_backend]
    service = authz.HttpService(
        server_uri=core.HttpUri(
            uri=f"http://{to.authority}", cluster=to.forwarding.cluster, timeout=timeout
        ),
        path_prefix=said.path_prefix,
        authorization_response=authz.AuthorizationResponse(
            allowed_upstream_headers=ListStringMatcher(passed) if passed else None
        ),
        retry_policy=call_retry_policy(to.forwarding.handling.retry, said.timeout),
    )
    return authz.ExtAuthzPerRoute(check_settings=authz.CheckSettings(http_service=service))


def _processing(said: Processing) -> proc.ExtProcPerRoute:
    headers, no_body = proc.ProcessingModeHeaderSendMode, proc.ProcessingModeBodySendMode.NONE
    mode = proc.ProcessingMode(
        request_header_mode=headers.SKIP if said.request is Extent.NONE else headers.SEND,
        response_header_mode=headers.SKIP if said.response is Extent.NONE else headers.SEND,
        request_body_mode=_BODY_MODES.get(said.request, no_body),
        response_body_mode=_BODY_MODES.get(said.response, no_body),
    )
    overrides = proc.ExtProcOverrides(
        processing_mode=mode,
        grpc_service=grpc_service(said.to, _PROCESSOR_SECONDS, streaming=True),
        failure_mode_allow=said.fail_open,
    )
    return proc.ExtProcPerRoute(overrides=overrides)
