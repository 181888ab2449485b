"""`plan --prometheus`: each Service's traffic, from whichever of the known metrics are there."""

import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from math import isfinite
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct

from xds.model.usage import GB, SECONDS_A_MONTH, Records, Usage, UsageError
from xds.sources.http import NoReply, get

_TIMEOUT = 150  # seconds; Prometheus itself gives up after 120
_STEPS = 48  # at which a window is searched for its first data

_ISTIO = (
    "istio_tcp_sent_bytes_total",
    "istio_tcp_received_bytes_total",
    "istio_request_bytes_sum",
    "istio_response_bytes_sum",
)
_ISTIO_LABELS = (
    "reporter, destination_service, destination_service_namespace, destination_service_name,"
    " source_zone"
)
_FLOWS = {"Beyla": "beyla_network_flow_bytes_total", "OBI": "obi_network_flow_bytes_total"}
_OPENCOST = "kubecost_pod_network_egress_bytes_total"
_OURS = "zonewise_traffic_bytes_total"

_Labels = Mapping[str, str]


class _Series(Struct):
    metric: dict[str, str]
    value: tuple[float, str] = (0, "0")
    values: list[tuple[float, str]] = []


class _Data(Struct):
    result: list[_Series] | None = None


class _Reply(Struct):
    status: str
    data: _Data = msgspec.field(default_factory=_Data)
    error: str = ""
    warnings: list[str] | None = None  # such as of a store behind Thanos that did not answer
    partial: bool = msgspec.field(default=False, name="isPartial")  # VictoriaMetrics says it so


class _Span(Struct, frozen=True):
    """The part of the window for which a metric has data. A rate over more would read low."""

    seconds: int
    end: float

    def __str__(self) -> str:
        units = ((2 * 86400, 86400, "days"), (2 * 3600, 3600, "hours"), (120, 60, "minutes"))
        found = (
            f"{self.seconds / size:.0f} {unit}" for at, size, unit in units if self.seconds >= at
        )
        return next(found, f"{self.seconds} seconds")


class Prometheus:
    """Every failure is a UsageError."""

    def __init__(self, url: str, window: float, token: str = "") -> None:
        parts = urlsplit(url)
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        self._window = window
        self._authorization = f"Bearer {token}" if token else ""
        if parts.username and not token:
            pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._authorization = f"Basic {b64encode(pair.encode()).decode()}"

    def records(self) -> tuple[Records, ...]:
        found = [each for each in (*self._ours(), *self._istio(), *self._flows()) if each.usage]
        # It names no Service, so beside the others it would count their bytes again.
        found = found or [each for each in self._opencost() if each.usage]
        if not found:
            metrics = ", ".join((_OURS, *_ISTIO, *_FLOWS.values(), _OPENCOST))
            raise UsageError(f"{self._url} has no traffic in any of these metrics: {metrics}")
        return tuple(found)

    def _ours(self) -> Iterator[Records]:
        if span := self._span(_OURS):
            query = f"sum by (backend, source_zone) (rate({_OURS}[{span.seconds}s]))"
            usage = self._usage(query, span, lambda m: m.get("backend", ""), "source_zone")
            caveat = "zonewise counts only what passes its proxies, and no chunked response body."
            yield Records(f"zonewise's metrics over {span}", usage, caveat=caveat)

    def _istio(self) -> Iterator[Records]:
        """Ambient mode labels the client's zone. A sidecar's is that of its pod's Node."""
        # One metric at a time: Google's managed Prometheus takes no pattern for a name.
        spans = {metric: span for metric in _ISTIO if (span := self._span(metric))}
        if not spans:
            return
        span = max(spans.values(), key=lambda each: each.seconds)
        nodes = f"max by (namespace, pod, node) (last_over_time(kube_pod_info[{span.seconds}s]))"
        by_reporter = defaultdict(list)
        for metric in spans:
            each = f"{_ISTIO_LABELS}, namespace, pod"
            sent = f"sum by ({each}) (rate({metric}[{span.seconds}s]))"
            # A StatefulSet's pod may have been on several Nodes, and a join needs just one.
            placed = f"{sent} * on (namespace, pod) group_left (node) topk by (namespace, pod)"
            query = f"sum by ({_ISTIO_LABELS}, node) ({placed} (1, {nodes}) or on ({each}) {sent})"
            for labels, gb in self._monthly(query, span):
                reporter = labels.get("reporter", "source")
                node = labels.get("node", "") if reporter == "source" else ""
                usage = Usage(_istio_service(labels), gb, labels.get("source_zone", ""), node)
                by_reporter[reporter].append(usage)
        # Both ends of a connection report it.
        for reporter, found in sorted(by_reporter.items()):
            yield Records(f"Istio's {reporter} metrics over {span}", tuple(found))

    def _flows(self) -> Iterator[Records]:
        """A flow has one direction, so answers are those that have the Service as their source."""
        for source, metric in _FLOWS.items():
            if span := self._span(metric):
                to, back = 'k8s_dst_owner_type="Service"', 'k8s_src_owner_type="Service"'
                yield Records(f"{source} over {span}", self._both_ways(metric, span, to, back))
                to, back = 'direction!="response"', 'direction="response"'
                caveat = (
                    f"{source}'s workloads are taken for the Services of their names, and a flow"
                    " may count at both ends. Its k8s.*.owner.type attributes make it exact."
                )
                usage = self._both_ways(metric, span, to, back)
                yield Records(f"{source}'s workloads over {span}", usage, True, caveat)

    def _both_ways(self, metric: str, span: _Span, to: str, back: str) -> tuple[Usage, ...]:
        def one_way(server: str, client: str, matcher: str) -> tuple[Usage, ...]:
            names = (f"k8s_{server}_namespace", f"k8s_{server}_owner_name")
            rate = f"rate({metric}{{{matcher}}}[{span.seconds}s])"
            return self._usage(
                f"sum by ({', '.join(names)}, {client}_zone) ({rate})",
                span,
                lambda labels: "/".join(labels[name] for name in names if name in labels),
                f"{client}_zone",
            )

        return one_way("dst", "src", to) + one_way("src", "dst", back)

    def _opencost(self) -> Iterator[Records]:
        if span := self._span(_OPENCOST):
            # Traffic to another region has another price, and no remedy here.
            inside = f'{_OPENCOST}{{internet!="true",same_region!="false"}}'
            query = f"sum by (namespace, same_zone) (rate({inside}[{span.seconds}s]))"
            crosses = {"true": False, "false": True}
            usage = tuple(
                Usage(
                    f"{labels.get('namespace', '')}/*",
                    gb,
                    crosses_zones=crosses.get(labels.get("same_zone", "")),
                )
                for labels, gb in self._monthly(query, span)
            )
            caveat = (
                "OpenCost names no destination, so what a namespace's pods send inside the"
                " region is shared among its Services by their ready pods. Today's cross-zone"
                " share is the one that it counted for the namespace."
            )
            yield Records(f"OpenCost over {span}", usage, True, caveat)

    def _usage(
        self, query: str, span: _Span, service: Callable[[_Labels], str], zone_label: str
    ) -> tuple[Usage, ...]:
        found = self._monthly(query, span)
        return tuple(Usage(service(m), gb, m.get(zone_label, "")) for m, gb in found if service(m))

    def _monthly(self, query: str, span: _Span) -> Iterator[tuple[_Labels, float]]:
        for series in self._ask("query", query=query, time=span.end):
            if isfinite(rate := float(series.value[1])) and rate > 0:
                yield series.metric, rate * SECONDS_A_MONTH / GB

    def _span(self, selector: str) -> _Span | None:
        """Looks closer for as long as the data fills only a few steps."""
        end, seconds = time.time(), self._window
        while True:
            step = max(1, int(seconds / _STEPS))
            start = end - seconds // step * step
            found = self._ask(
                "query_range", query=f"count({selector})", start=start, end=end, step=step
            )
            if not found or not found[0].values:
                return None
            first, last = found[0].values[0][0], found[0].values[-1][0]
            if last - first >= _STEPS / 2 * step or step == 1:
                return _Span(round(last - first), last) if last > first else None
            end, seconds = last, last - first + step

    def _ask(self, path: str, **parameters: object) -> list[_Series]:
        try:
            answer = get(f"{self._url}/api/v1/{path}", parameters, _TIMEOUT, self._authorization)
            if answer.status != 200 and not answer.is_json:
                raise UsageError(f"{self._url} answered {answer.status} {answer.reason}")
            reply = msgspec.json.decode(answer.body, type=_Reply)
        except msgspec.DecodeError:
            raise UsageError(f"{self._url} is not the address of a Prometheus") from None
        except NoReply as error:
            raise UsageError(f"cannot reach {self._url}: {error}") from None
        if reply.status != "success":
            raise UsageError(f"{self._url}: {reply.error}. A shorter --window asks less of it")
        # Some releases of Prometheus put their notes on a query's style among the warnings.
        doubts = [each for each in reply.warnings or () if not each.startswith("PromQL info")]
        if doubts or reply.partial:
            cause = "; ".join(doubts) or "it says that the answer is partial"
            raise UsageError(f"{self._url} may have left out some traffic: {cause}")
        return reply.data.result or []


def _istio_service(labels: _Labels) -> str:
    namespace, name = (labels.get(f"destination_service_{x}", "") for x in ("namespace", "name"))
    known = {namespace, name}.isdisjoint({"", "unknown"})
    return f"{namespace}/{name}" if known else labels.get("destination_service", "unknown")
