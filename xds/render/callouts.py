"""External authorization and processing.

Every listener has the filters, turned off, and route configuration turns them on. A change of
listener would reach open connections only as they drain, and until then they would go unchecked.
"""

from datetime import timedelta
from functools import cache
from itertools import product

from betterproto2 import Message
from envoy_data_plane.envoy.config.common.mutation_rules.v3 import HeaderMutation
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.filters.http.ext_authz import v3 as authz
from envoy_data_plane.envoy.extensions.filters.http.ext_proc import v3 as proc
from envoy_data_plane.envoy.extensions.filters.http.header_mutation import v3 as mutation
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.type.matcher.v3 import ListStringMatcher, RegexMatcher, StringMatcher
from envoy_data_plane.google.protobuf import Any

from xds.model.callout import (
    FORBIDDEN,
    MAX_AUTHORIZERS,
    Authorization,
    Callouts,
    Destination,
    Extent,
    Processing,
)
from xds.model.route import Comparison, Match
from xds.render.action import answer
from xds.render.match import route_match
from xds.render.retry import call_retry_policy
from xds.render.wire import nested

# A route's come after its Gateway's, so that no route's author can lift the Gateway's.
OF_GATEWAY, OF_ROUTE = "gateway", "route"
_LEVELS = (OF_GATEWAY, OF_ROUTE)

_PROCESSOR_SECONDS = 5  # for each message; Envoy has it per listener only
_BODY_MODES = {
    Extent.BUFFERED_BODY: proc.ProcessingModeBodySendMode.BUFFERED,
    Extent.STREAMED_BODY: proc.ProcessingModeBodySendMode.STREAMED,
}


@cache
def idle_filters() -> tuple[HttpFilter, ...]:
    """The filters of every listener, in order, each off until a route turns it on."""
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
    filters: dict[str, Message] = {}
    for level, position in product(_LEVELS, range(MAX_AUTHORIZERS)):
        name = _authorization_filter(level, position)
        filters |= {name: authorization, f"{name}.headers": mutation.HeaderMutation()}
    filters |= {f"zonewise.{level}.processing": processing for level in _LEVELS}
    return tuple(
        HttpFilter(name=name, typed_config=Any.pack(config), disabled=True)
        for name, config in filters.items()
    )


def denial() -> bytes:
    """The routes of a closed hostname, as fields of a VirtualHost."""
    everything = route_match(Match((), Comparison.PREFIX, ""), "", 1)
    return nested(3, nested(1, everything) + answer(FORBIDDEN))


def filter_configs(callouts: Callouts, level: str) -> dict[str, Any]:
    """A typed_per_filter_config that turns the filters of one level on."""
    configs: dict[str, Message] = {}
    for position, each in enumerate(callouts.authorizations):
        name = _authorization_filter(level, position)
        configs[name] = _authorization(each)
        if each.headers_to_backend:
            configs[f"{name}.headers"] = _only_from_authorizer(each.headers_to_backend)
    if callouts.processing:
        configs[f"zonewise.{level}.processing"] = _processing(callouts.processing)
    return {name: Any.pack(config) for name, config in configs.items()}


def grpc_service(to: Destination, timeout: float, streaming: bool = False) -> core.GrpcService:
    return core.GrpcService(
        envoy_grpc=core.GrpcServiceEnvoyGrpc(
            cluster_name=to.forwarding.cluster, authority=to.authority
        ),
        timeout=None if streaming else timedelta(seconds=timeout),
        retry_policy=call_retry_policy(to.forwarding.settings.retry, timeout),
    )


def _authorization_filter(level: str, position: int) -> str:
    return f"zonewise.{level}.authorization{f'.{position + 1}' if position else ''}"


def _only_from_authorizer(names: tuple[str, ...]) -> mutation.HeaderMutationPerRoute:
    """Leaves each header with the authorizer's value, or removes it if the authorizer gave none.

    They cannot be removed before the check, since one may hold the client's credentials.
    """
    edits = []
    for name in (each for each in names if each != "host"):  # no request is without a Host
        answered = core.HeaderValue(
            name, f"%DYNAMIC_METADATA(envoy.filters.http.ext_authz:{name})%"
        )
        edits += [
            HeaderMutation(remove=name),
            HeaderMutation(append=core.HeaderValueOption(answered)),
        ]
    return mutation.HeaderMutationPerRoute(mutation.Mutations(request_mutations=edits))


def _authorization(said: Authorization) -> authz.ExtAuthzPerRoute:
    to, timeout = said.to, timedelta(seconds=said.timeout)
    if not said.by_http:
        settings = authz.CheckSettings(grpc_service=grpc_service(to, said.timeout))
        return authz.ExtAuthzPerRoute(check_settings=settings)
    names = [StringMatcher(exact=name) for name in said.headers_to_backend]
    passed = ListStringMatcher(names) if names else None
    service = authz.HttpService(
        server_uri=core.HttpUri(
            uri=f"http://{to.authority}", cluster=to.forwarding.cluster, timeout=timeout
        ),
        path_prefix=said.path_prefix,
        authorization_response=authz.AuthorizationResponse(
            allowed_upstream_headers=passed,
            dynamic_metadata_from_headers=passed,
            # A login service renews its session by this.
            allowed_client_headers_on_success=ListStringMatcher(
                [StringMatcher(exact="set-cookie")]
            ),
        ),
        retry_policy=call_retry_policy(to.forwarding.settings.retry, said.timeout),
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
