"""From log entries to what clients got, with no proxy."""

import pytest
from envoy_data_plane.envoy.service.accesslog.v3 import StreamAccessLogsMessage

from tests.support.gateways import cluster_of, graph
from tests.support.objects import endpoint, endpoint_slice, gateway, route, service
from xds.model.history import Presence
from xds.model.limits import Malformed
from xds.model.ref import Ref
from xds.model.results import BUSY_MARK, BUSY_ONE_IN, Logged, Tally
from xds.monitor.clients.recent import Recent
from xds.monitor.clients.tallies import Tallies
from xds.monitor.lost_proxies import LostProxies
from xds.monitor.zones import ZoneNames
from xds.protocol.access_logs import Entry, LogReader, read_logs

NOW = 1_800_000_000  # 2027-01-15T08:00:00Z


def requests(*entries):
    message = StreamAccessLogsMessage.from_dict({"httpLogs": {"logEntry": list(entries)}})
    return read_logs(bytes(message))


def entry(size=100, status=200, body=0, kind="DownstreamEnd", **common):
    common |= {"upstreamWireBytesReceived": size, "accessLogType": kind}
    response = {"responseCode": status, "responseBodyBytes": body}
    return {"commonProperties": common, "response": response}


def test_a_sampled_request_counts_for_those_left_out_and_one_always_logged_for_itself():
    busy = {"metadata": {"filterMetadata": {BUSY_MARK: {"b": "1"}}}, "duration": "0.010s"}
    logged = [entry(), entry(**busy), entry(status=503, **busy), entry(body=1 << 20, **busy)]
    found = LogReader(NOW).entries(requests(*logged), 10, NOW)
    assert [each.requests for each in found] == [1, BUSY_ONE_IN, 1, 1]


def test_the_entries_that_are_read_stand_for_the_rest():
    found = LogReader(NOW).entries(requests(*[entry()] * 100), 4, NOW)
    assert [(each.requests, each.bytes) for each in found] == [(25, 2500)] * 4


def test_an_hour_old_connection_counts_once_when_its_logs_move_to_another_replica():
    def count(reader, second, **fields):
        fields.setdefault("kind", "DownstreamPeriodic")
        logged = entry(1000 * second, startTime="2027-01-15T08:00:00Z", **fields)
        return reader.entries(requests(logged), 1, NOW + second)[0].bytes

    first, second = LogReader(NOW), LogReader(NOW + 1804)
    total = sum(count(first, at) for at in range(4, 1801, 200))
    total += count(first, 1800) + sum(count(second, at) for at in range(1804, 3600, 200))
    total += count(second, 3600, kind="DownstreamEnd", duration="3600s")
    assert total == pytest.approx(3_600_000, 0.005)


def test_a_message_that_is_no_log_is_refused():
    with pytest.raises(Malformed, match="access log"):
        LogReader(NOW).entries(read_logs(b"\x12\x03\x0a\x01\xff"), 1, NOW)


def test_a_proxy_is_believed_only_about_its_own_gateway():
    slice_ = endpoint_slice("web", [endpoint("127.0.0.9", "zone-b")])
    view = graph(gateway(), gateway("other"), route("web", "web"), service("web"), slice_)
    tallies, said = Tallies(view, ZoneNames()), [Entry(cluster_of(view, "web"), None, 500, 1)]
    for name in ("other", "invented"):
        tallies.add("proxy", Ref("Gateway", "shop", name), "zone-a", said)
    assert not tallies.take().logged
    tallies.add("proxy", Ref("Gateway", "shop", "edge"), "zone-a", said)
    assert [each.bytes for each in tallies.take().logged] == [{"shop/web:80": {"": 500}}]


def logged(count, failures=0, milliseconds=23, timed=None):
    timed = count if timed is None else timed
    return Logged(("web", None), "", "", Tally(count, failures, count, timed, timed * milliseconds))


def test_a_hang_is_slow_within_ten_seconds_however_busy_it_was_and_a_long_poll_never():
    quick, polling = Recent(0), Recent(0)
    for second in range(0, 61, 2):
        quick.add(logged(1000), second)
        polling.add(logged(5, milliseconds=30_000), second)
    assert not quick.got(60).slow
    quick.add(logged(0, milliseconds=4000, timed=2), 66)
    assert (quick.got(69).slow, polling.got(60).slow) == (True, False)


def test_failures_pass_to_exactly_none():
    recent = Recent(0)
    for second in range(0, 21, 2):
        recent.add(logged(100, failures=100 * (second < 6)), second)
    assert (recent.got(20).tally.failures, recent.got(20).tally.requests) == (0, pytest.approx(50))


@pytest.mark.parametrize(("in_b", "lost"), [(1, 1), (2, 0)])
def test_a_zone_s_last_proxy_is_lost_unless_it_was_replaced_elsewhere(in_b, lost):
    watch, a = LostProxies(), Presence("shop/edge", "zone-a", 1, ("a",))

    def look(now, *present):
        return list(watch.lost(present, lambda _: True, now))

    assert not look(0, a, Presence("shop/edge", "zone-b", 1, ("b",)))
    assert not look(3, Presence("shop/edge", "zone-b", in_b, ("b",)))
    assert len(look(8, Presence("shop/edge", "zone-b", in_b, ("b",)))) == lost
