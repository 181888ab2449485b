"""Envoy's gRPC access logs, from bytes."""

import random
from collections.abc import Iterator
from enum import StrEnum

from google.protobuf.message import DecodeError
from msgspec import Struct

from xds.model import results
from xds.model.limits import Malformed
from xds.model.pod_limits import Pod
from xds.protocol import access_log_pb2 as wire
from xds.protocol.load_reports import pod_at

# Values of Envoy's AccessLogType.
_TCP_PERIODIC, _HTTP_PERIODIC, _ATTEMPT, _UDP_PERIODIC, _UDP_END = 2, 5, 9, 12, 13
_BUSY_MARK = results.BUSY_MARK.encode()
_GRPC_FAILURES = {
    b"2": "UNKNOWN",
    b"4": "DEADLINE_EXCEEDED",
    b"8": "RESOURCE_EXHAUSTED",
    b"12": "UNIMPLEMENTED",
    b"13": "INTERNAL",
    b"14": "UNAVAILABLE",
    b"15": "DATA_LOSS",
}
_PATIENT = 0.1  # seconds; a client that leaves sooner was not kept waiting
_MOST_OPEN, _FORGET_OPEN = 20_000, 900  # of one stream, and seconds after the last entry
# More than this is not believed of one entry.
_MOST_BYTES, _MOST_SECONDS, _MOST_ATTEMPTS, _LONGEST_ADDRESS = 1 << 40, 3600, 100, 256


class Cause(StrEnum):
    """Why a request failed, where it was not for the status of its answer."""

    NO_ENDPOINT = "no endpoint is ready"
    NO_BACKEND = "the route has no valid backend"
    NO_CONNECTION = "connections are refused or time out"
    TIMEOUT = "no answer comes in time"
    RESET = "connections are reset"
    CUT = "responses are cut short"
    OVERFLOW = "a circuit breaker is open"
    GAVE_UP = "clients give up waiting"


class Entry(Struct, gc=False):
    """What one log entry adds to what is known."""

    cluster: str
    pod: Pod | None
    bytes: float
    requests: float = 0  # how many it stands for; 0 for an attempt, or for what is still open
    attempts: int = 1
    cause: str = ""  # of its failure
    milliseconds: float | None = None
    weight: float = 1  # of its latency
    tcp: bool = False
    sampled: bool = False  # its listener was busy


def read_logs(data: bytes) -> wire.StreamAccessLogsMessage:
    try:
        return wire.StreamAccessLogsMessage.FromString(data)
    except DecodeError as error:
        raise Malformed(f"access log: {error}") from None


class LogReader:
    """Reads one stream. Entries of an open connection give its bytes so far, so it keeps those."""

    def __init__(self, now: float) -> None:
        """Times are seconds since the epoch."""
        self._opened = self._now = self._swept = now
        self._open: dict[int, tuple[int, float]] = {}

    def entries(self, message: wire.StreamAccessLogsMessage, most: int, now: float) -> list[Entry]:
        """Reads at most so many, chosen at random, which then stand for the others."""
        self._now = now
        if now > self._swept + _FORGET_OPEN / 4:
            self._swept = now
            self._open = {k: v for k, v in self._open.items() if v[1] > now - _FORGET_OPEN}
        try:
            return list(self._read(message, most))
        except DecodeError as error:
            raise Malformed(f"access log: {error}") from None

    def _read(self, message: wire.StreamAccessLogsMessage, most: int) -> Iterator[Entry]:
        http = message.HasField("http_logs")
        encoded = (message.http_logs if http else message.tcp_logs).log_entry
        count, read = len(encoded), self._request if http else self._connection
        chosen = sorted(random.sample(range(count), most)) if count > most else range(count)
        for index in chosen:
            yield read(encoded[index], count / len(chosen))

    def _request(self, encoded: bytes, weight: float) -> Entry:
        entry = wire.HttpEntry.FromString(encoded)
        common, response = entry.common_properties, entry.response
        kind, cluster, pod = common.access_log_type, _cluster(common), _pod(common)
        if kind == _ATTEMPT:
            return Entry(cluster, pod, 0, cause=Cause.NO_CONNECTION)
        size = common.upstream_wire_bytes_sent + common.upstream_wire_bytes_received
        status = response.response_code.value
        if kind == _HTTP_PERIODIC:
            # A request that has been sent whole and has no answer is at least this slow.
            waits = not status and common.HasField("time_to_last_rx_byte")
            waited = (
                results.PERIOD * 1000 if waits and _identity(common) not in self._open else None
            )
            new = self._new_bytes(common, size, results.PERIOD, ended=False)
            return Entry(cluster, pod, new, milliseconds=waited, weight=weight)
        seconds, busy = _seconds(common.duration), _BUSY_MARK in common.metadata
        flagged = common.HasField("response_flags") and bool(common.response_flags.ListFields())
        if seconds >= results.PERIOD:
            size = self._new_bytes(common, size, results.PERIOD, ended=True)
        elif busy and not flagged and status < 500:
            quick = seconds < results.LARGE_MILLISECONDS / 1000
            if quick or response.response_body_bytes < results.LARGE_BYTES:
                weight *= results.BUSY_ONE_IN
        cause = (flagged and _flagged_cause(common, response, seconds)) or _answer_cause(response)
        answered = _seconds(common.time_to_first_upstream_rx_byte)
        return Entry(
            cluster,
            pod,
            min(size, _MOST_BYTES) * weight,
            weight,
            min(common.upstream_request_attempt_count, _MOST_ATTEMPTS) or 1,
            cause,
            answered * 1000 if answered else None,
            weight,
            sampled=busy,
        )

    def _connection(self, encoded: bytes, weight: float) -> Entry:
        entry = wire.TcpEntry.FromString(encoded)
        common, totals = entry.common_properties, entry.connection_properties
        kind, cluster, pod = common.access_log_type, _cluster(common), _pod(common)
        udp, ended = kind in (_UDP_PERIODIC, _UDP_END), kind not in (_TCP_PERIODIC, _UDP_PERIODIC)
        period = results.UDP_PERIOD if udp else results.PERIOD
        size = self._new_bytes(common, totals.received_bytes + totals.sent_bytes, period, ended)
        if not ended:
            return Entry(cluster, pod, size)
        attempts = min(common.upstream_request_attempt_count, _MOST_ATTEMPTS) or 1
        flags, cause = common.response_flags, ""
        if flags.upstream_retry_limit_exceeded:  # a failed attempt alone leaves the other flag
            cause = Cause.NO_CONNECTION
        elif flags.no_healthy_upstream:
            cause = Cause.NO_CONNECTION if flags.upstream_connection_failure else Cause.NO_ENDPOINT
        elif flags.upstream_overflow or flags.no_cluster_found:
            cause = Cause.OVERFLOW if flags.upstream_overflow else Cause.NO_BACKEND
        return Entry(cluster, pod, size * weight, weight, attempts, cause, tcp=True)

    def _new_bytes(self, common: wire.Common, total: int, period: float, ended: bool) -> int:
        """The bytes since this connection's last entry."""
        key = _identity(common)
        last = self._open.pop(key, None)
        if not ended:
            if len(self._open) >= _MOST_OPEN:
                return 0  # they count when it ends
            self._open[key] = total, self._now
        if last:
            return min(max(total - last[0], 0), _MOST_BYTES)
        # What it carried before this stream opened went to another stream, perhaps another replica.
        ours = self._now - self._opened + period + results.FLUSH + 1
        lasted = common.duration.seconds if common.HasField("duration") else None
        age = self._now - common.start_time.seconds if lasted is None else lasted
        return min(round(total * ours / max(age, ours)), _MOST_BYTES)


def _flagged_cause(common: wire.Common, response: wire.Response, seconds: float) -> str:
    flags, status = common.response_flags, response.response_code.value
    details = response.response_code_details
    if details.startswith(b"upstream_reset_after_response_started"):
        return "" if status == 101 else Cause.CUT  # a WebSocket ends so
    if details == b"via_upstream":
        return ""
    if flags.downstream_connection_termination:
        kept_waiting = seconds >= _PATIENT and common.HasField("time_to_last_rx_byte")
        return Cause.GAVE_UP if kept_waiting and not status else ""
    for flag, cause in (
        (flags.upstream_request_timeout, Cause.TIMEOUT),
        (flags.upstream_connection_failure, Cause.NO_CONNECTION),
        (flags.no_healthy_upstream, Cause.NO_ENDPOINT),
        (flags.upstream_overflow, Cause.OVERFLOW),
        (flags.no_cluster_found, Cause.NO_BACKEND),
    ):
        if flag:
            return cause
    return Cause.RESET


def _answer_cause(response: wire.Response) -> str:
    status = response.response_code.value
    if status == 200:
        for pair in response.response_trailers or response.response_headers:
            if name := _GRPC_FAILURES.get(pair.value):
                return f"the answer is {name}"
    elif 500 <= status < 600 or (
        status == 429 and response.response_code_details == b"via_upstream"
    ):
        return f"the answer is {status}"
    return ""


def _cluster(common: wire.Common) -> str:
    tags = common.custom_tags
    return common.upstream_cluster or (tags[0].value.decode(errors="replace") if tags else "")


def _pod(common: wire.Common) -> Pod | None:
    address = common.upstream_remote_address
    return pod_at(address) if 0 < len(address) <= _LONGEST_ADDRESS else None


def _identity(common: wire.Common) -> int:
    """Not the request's id, which a client may choose."""
    start = common.start_time
    return hash((common.downstream_remote_address, start.seconds, start.nanos))


def _seconds(time: wire.Time) -> float:
    return min(max(time.seconds + time.nanos / 1e9, 0), _MOST_SECONDS)
