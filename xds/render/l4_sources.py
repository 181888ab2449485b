"""Source ranges for TCP, TLS and UDP."""

from envoy_data_plane.envoy.config.listener import v3 as lds
from envoy_data_plane.envoy.extensions.matching.common_inputs.network.v3 import SourceIpInput
from envoy_data_plane.google.protobuf import Any
from envoy_data_plane.xds.core.v3 import TypedExtensionConfig
from envoy_data_plane.xds.type.matcher import v3 as matcher

from xds.model.networks import EVERYWHERE, Networks
from xds.render.connection_manager import cidr_ranges
from xds.render.wire import nested

_IP_MATCHER = "type.googleapis.com/xds.type.matcher.v3.IPMatcher"  # not among the typed classes


def chains_by_source(admitted: Networks, serving: bytes, refusing: bytes) -> bytes:
    """Fields of a Listener: the serving filter chain for these clients, the other for the rest.

    Envoy's RBAC filter would wait for a client's first byte, and a server that speaks first, such
    as MySQL, has by then greeted it.
    """
    if admitted == EVERYWHERE:
        return serving
    if not admitted:
        return refusing
    (chain,) = lds.Listener.parse(serving).filter_chains
    chain.filter_chain_match = chain.filter_chain_match or lds.FilterChainMatch()
    chain.filter_chain_match.source_prefix_ranges = cidr_ranges(admitted.with_mapped().cidrs())
    return bytes(lds.Listener(filter_chains=[chain])) + refusing


def datagrams_by_source(
    admitted: Networks, serving: matcher.Matcher, refusing: matcher.MatcherOnMatch
) -> matcher.Matcher:
    if admitted == EVERYWHERE:
        return serving
    if not admitted:
        return matcher.Matcher(on_no_match=refusing)
    listed = cidr_ranges(admitted.with_mapped().cidrs())
    ranges = b"".join(nested(1, bytes(each)) for each in listed)
    then = nested(2, bytes(matcher.MatcherOnMatch(matcher=serving)))
    tree = matcher.MatcherMatcherTree(
        input=TypedExtensionConfig("client", Any.pack(SourceIpInput())),
        custom_match=TypedExtensionConfig("sources", Any(_IP_MATCHER, nested(1, ranges + then))),
    )
    return matcher.Matcher(matcher_tree=tree, on_no_match=refusing)
