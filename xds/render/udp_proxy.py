"""UDP listeners. A session is the datagrams from one address and port, and keeps its endpoint."""

from collections.abc import Sequence
from datetime import timedelta

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.listener import v3 as lds
from envoy_data_plane.envoy.extensions.filters.udp.udp_proxy import v3 as udp
from envoy_data_plane.envoy.extensions.matching.common_inputs.network.v3 import SourcePortInput
from envoy_data_plane.envoy.extensions.matching.input_matchers.consistent_hashing.v3 import (
    ConsistentHashing,
)
from envoy_data_plane.google.protobuf import Any
from envoy_data_plane.xds.core.v3 import TypedExtensionConfig
from envoy_data_plane.xds.type.matcher import v3 as matcher

from xds.model.listener import L4Forwarding
from xds.model.networks import Networks
from xds.model.proxy import Binding
from xds.model.resource import version_of
from xds.model.results import UDP_PERIOD
from xds.render.l4_sources import datagrams_by_source
from xds.render.sampled_logs import connection_log
from xds.render.tcp_proxy import NO_CLUSTER, socket_address

# Envoy drops a datagram over 1,500 bytes unless told otherwise. DNS answers reach 4,096, and
# the networks of clouds carry 9,000.
_MAX_DATAGRAM_BYTES = 9216


def udp_listener(
    name: str, port: int, binding: Binding, forwarding: L4Forwarding | None, admitted: Networks
) -> bytes:
    routing = _by_weight(forwarding.clusters if forwarding else [("", 1)])
    sockets = core.UdpSocketConfig(max_rx_datagram_size=_MAX_DATAGRAM_BYTES)
    proxy = udp.UdpProxyConfig(
        stat_prefix=f"udp_{port}",
        matcher=datagrams_by_source(admitted, routing, _to("")),
        upstream_socket_config=sockets,
    )
    if binding.ecds:  # under an older bootstrap, adding the log would end its sessions
        proxy.access_log = [connection_log()]
        period = timedelta(seconds=UDP_PERIOD)
        proxy.access_log_options = udp.UdpProxyConfigUdpAccessLogOptions(period)
    if forwarding and forwarding.by_client_address:
        proxy.hash_policies = [udp.UdpProxyConfigHashPolicy(source_ip=True)]
    if forwarding and forwarding.idle_timeout:
        proxy.idle_timeout = timedelta(seconds=forwarding.idle_timeout)
    address = socket_address(port, binding)
    address.protocol = core.SocketAddressProtocol.UDP
    filter_name = "envoy.filters.udp_listener.udp_proxy"
    if forwarding and forwarding.followed_endpoints:
        # Envoy picks the filter by its type. Any change to a UDP listener ends its sessions.
        filter_name += "/" + version_of(" ".join(forwarding.followed_endpoints).encode())
    message = lds.Listener(
        name=name,
        address=core.Address(socket_address=address),
        udp_listener_config=lds.UdpListenerConfig(downstream_socket_config=sockets),
        listener_filters=[lds.ListenerFilter(name=filter_name, typed_config=Any.pack(proxy))],
    )
    return bytes(message)


def _by_weight(clusters: Sequence[tuple[str, int]]) -> matcher.Matcher:
    """Picks a cluster by a hash of the client's port: the UDP proxy has no weighted clusters.

    Each cluster takes the hashes from its threshold up, of those that the ones before it left.
    """
    total = threshold = sum(weight for _, weight in clusters)
    cases = []
    for cluster, weight in clusters[:-1]:
        threshold -= weight
        predicate = matcher.MatcherMatcherListPredicateSinglePredicate(
            input=TypedExtensionConfig("port", Any.pack(SourcePortInput())),
            custom_match=TypedExtensionConfig(
                "share", Any.pack(ConsistentHashing(threshold=threshold, modulo=total))
            ),
        )
        cases.append(
            matcher.MatcherMatcherListFieldMatcher(
                predicate=matcher.MatcherMatcherListPredicate(single_predicate=predicate),
                on_match=_to(cluster),
            )
        )
    return matcher.Matcher(
        matcher_list=matcher.MatcherMatcherList(matchers=cases) if cases else None,
        on_no_match=_to(clusters[-1][0]),
    )


def _to(cluster: str) -> matcher.MatcherOnMatch:
    route = Any.pack(udp.Route(cluster=cluster or NO_CLUSTER))
    return matcher.MatcherOnMatch(action=TypedExtensionConfig("route", route))
