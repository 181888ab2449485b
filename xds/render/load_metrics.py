"""Has Envoy measure each request, and add that to its load reports.

Envoy reports the metrics that a backend puts in an ORCA response header. An upstream filter
writes that header before Envoy reads it, so backends need no change.
"""

from functools import cache

from envoy_data_plane.envoy.config.common.mutation_rules.v3 import HeaderMutation
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.filters.http.header_mutation import v3 as mutation
from envoy_data_plane.envoy.extensions.filters.http.upstream_codec.v3 import UpstreamCodec
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.google.protobuf import Any

from xds.model.traffic import Metric

ORCA_HEADER = "endpoint-load-metrics"  # routes remove it, so that no client sees it
REPORTED_METRICS = ["named_metrics.*"]

# The time is named for the status, so that each status is counted and timed by itself. A gRPC call
# that is refused has its own status among the headers.
_STATUS = "%RESP(:status)%%RESP(grpc-status):2%"
_VALUES = {
    Metric.MILLISECONDS + _STATUS: "%COMMON_DURATION(US_TX_BEG:US_RX_BEG:us)%e-3",
    Metric.TRIES: "%UPSTREAM_REQUEST_ATTEMPT_COUNT%",
}


@cache
def measuring_filters() -> list[HttpFilter]:
    """The upstream filters of the cluster that a route points to."""
    # The leading 0 keeps a missing value a number. One that is not would void the whole header.
    text = "TEXT " + ",".join(f"{metric}=0{value}" for metric, value in _VALUES.items())
    header = core.HeaderValueOption(
        header=core.HeaderValue(key=ORCA_HEADER, value=text),
        append_action=core.HeaderValueOptionHeaderAppendAction.OVERWRITE_IF_EXISTS_OR_ADD,
    )
    changes = mutation.Mutations(response_mutations=[HeaderMutation(append=header)])
    return [
        HttpFilter(name="orca", typed_config=Any.pack(mutation.HeaderMutation(mutations=changes))),
        HttpFilter(name="codec", typed_config=Any.pack(UpstreamCodec())),
    ]
