"""Metrics of the server itself, read from plain counters when they are scraped."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import accumulate

from prometheus_client.metrics_core import HistogramMetricFamily

from xds.admin.exposition import Families, Family, counter, gauge
from xds.admin.proxies import is_stuck, sync_states, without_zone
from xds.graph.graph import Graph
from xds.model.defects import HELD
from xds.model.problem import Problem, Severity
from xds.model.resource import ResourceType
from xds.server.connection import Connection
from xds.server.counters import DELAY_BUCKETS, Counters
from xds.server.reconnects import ReconnectLoops
from xds.sources.source import Source

# Function names are not an interface, so the rest are counted together.
_NAMED_COMPUTATIONS = ("encode_assignment",)


def stream_metrics(counters: Counters, connections: Collection[Connection]) -> Families:
    states = sync_states(connections)
    yield gauge("proxies", "Connected proxies.", states, "state")
    unlocated = without_zone(connections)
    yield gauge("proxies_without_zone", "Those that get no zone preference.", unlocated)
    stuck = sum(map(is_stuck, connections))
    yield gauge("proxies_stuck", "Those that have long left an update unanswered.", stuck)
    yield counter("responses", "xDS responses written.", counters.responses)
    yield counter("response_bytes", "Bytes of those responses.", counters.response_bytes)
    delays = HistogramMetricFamily(
        "zonewise_push_delay_seconds",
        "From reading a change to writing it on a stream.",
        buckets=list(
            zip([*map(str, DELAY_BUCKETS), "+Inf"], accumulate(counters.push_delays), strict=True)
        ),
        sum_value=counters.push_delay_sum,
    )
    yield Family(delays)
    # Each type starts at 0, or `increase` would miss its first rejection.
    rejections = {kind.label: counters.rejections[kind.label] for kind in ResourceType}
    yield counter("rejections", "Responses that a proxy rejected.", rejections, "type")
    yield counter("refusals", "Calls and names that we refused.", counters.refusals, "reason")
    yield counter("hook_calls", "Calls of the endpoint hook.", counters.hook_calls, "outcome")
    reloads = {"ok": 0, "failed": 0, **counters.certificate_reloads}
    yield counter("certificate_reloads", "Changes of the --tls files.", reloads, "outcome")


def reconnect_metrics(loops: ReconnectLoops) -> Families:
    looping = len(loops.proxy_ids())
    yield gauge("proxies_reconnecting", "Proxies that keep reconnecting without an ACK.", looping)


def cache_metrics(graph: Graph) -> Families:
    computed = Counter({name: graph.computed[name] for name in _NAMED_COMPUTATIONS})
    computed["other"] = graph.computed.total() - computed.total()
    yield counter("computations", "Values computed: the cache's misses.", computed, "function")
    yield counter("computation_failures", "Results that failed to compute.", graph.failed.total())
    failing = len(graph.failures())
    yield gauge("computations_failing", "Errors that keep an old result in service.", failing)
    yield counter("cache_hits", "Values found in the cache.", graph.hits)
    yield gauge("cache_entries", "Values in the cache.", len(graph))


def source_metrics(sources: Sequence[Source], problems: Sequence[Problem]) -> Families:
    yield gauge(
        "source_staleness_seconds",
        "For how long what is served may have been out of date.",
        {source.name: source.staleness() for source in sources},
        "source",
    )
    held = {problem.origin: 1 for problem in problems if problem.reason == HELD}
    yield gauge("file_invalid", "A file whose error keeps changes from being served.", held, "file")
    severities = dict.fromkeys(Severity, 0) | Counter(problem.severity for problem in problems)
    yield gauge(
        "problems", "Faults in the input, and failing computations.", severities, "severity"
    )
