"""From load reports to what the page says of a route, second by second."""

import pytest

from tests.admin.scenes import NODES, pods
from tests.support.gateways import cluster_of
from tests.support.objects import changes, gateway, route
from xds.graph.graph import Graph
from xds.model.ref import Ref
from xds.model.traffic import Load
from xds.monitor.issues import Health, Traffic, issues
from xds.monitor.load_average import LoadAverage
from xds.monitor.path_load import Path, outcome_of
from xds.monitor.serving import report_on
from xds.monitor.zones import ZoneNames
from xds.resources.clusters import whole_upstream

EDGE = Ref("Gateway", "shop", "edge")
SHOP = [*NODES, gateway(), *pods("web", 9, 9, 9), *pods("dr", 1, 1, 1, net=2)]
GRAPH = Graph(changes=changes(*SHOP, route("web", "web", backups=["dr"])))
UPSTREAM = whole_upstream(GRAPH, EDGE, cluster_of(GRAPH, "web"))
REPORT = report_on(GRAPH, UPSTREAM, EDGE, [], ZoneNames())
WEB, DR = (status.name for status in REPORT.backends)
HOME, AWAY = Path("zone-a", WEB, "zone-a", 0), Path("zone-a", WEB, "zone-b", 1)
SPARE = Path("zone-a", DR, "zone-a", 2)


def answered(rate, milliseconds=10, **more):
    return Load(rate, rate, timed=rate, milliseconds=rate * milliseconds, **more)


def states(*seconds, settling=False):
    """The worst issue after each second's reports."""
    average, found = LoadAverage(), []
    for second, sample in enumerate(seconds):
        loads = average.read(REPORT, sample, 1000.0 + second, settling)
        listed = issues(REPORT, Traffic({}, {REPORT.key: loads}))
        found.append(listed[0].kind if listed else None)
    return found


@pytest.mark.parametrize("gap", [2, 3, 10, 25])
def test_rare_requests_to_a_backup_hold_the_warning_until_they_stop(gap):
    busy = {HOME: answered(100)}
    trickle = [busy | {SPARE: answered(1)} if second % gap == 0 else busy for second in range(100)]
    seen = states(*trickle, *[busy] * 32)
    assert seen[:100] == [Health.BACKUP] * 100
    assert seen[-1] is None


@pytest.mark.parametrize(
    "outage",
    [
        Load(requests=50, errors=50, timed=50),
        Load(errors=400),
        Load(requests=50, in_progress=100, abandoned=50),
    ],
    ids=["5xx", "refused", "hangs until clients give up"],
)
def test_an_outage_shows_at_once_and_ends_with_it(outage):
    well = [{HOME: answered(50)}]
    seen = states(*well * 10, *[{HOME: outage}] * 10, *well * 10)
    assert seen[:20] == [None] * 10 + [Health.FAILING] * 10
    assert seen[-5:] == [None] * 5


def test_an_outage_shows_while_most_of_a_large_fleet_has_yet_to_report():
    assert states({HOME: answered(900) + Load(errors=800)}) == [Health.FAILING]


def test_refusals_that_retries_make_up_for_fail_nothing():
    sample = {HOME: Load(errors=50), AWAY: answered(50, retries=50)}
    assert states(*[sample] * 5) == [Health.UNREACHABLE] * 5


def test_a_request_that_spans_two_reports_has_not_failed():
    sent = {HOME: Load(requests=1, in_progress=1)}
    back = {HOME: Load(successes=1, timed=1, milliseconds=300)}
    assert set(states(*[sent, sent, back, back, {}] * 10)) == {None}


def test_long_streams_have_not_failed():
    streams = {HOME: Load(requests=20, in_progress=500, timed=20, milliseconds=20)}
    assert set(states(*[streams] * 10)) == {None}


def test_after_a_move_of_ours_only_refusals_prove_that_proxies_went_past_priority_0():
    assert states({AWAY: answered(50)}, settling=True) == [None]
    refused = {HOME: Load(errors=5), AWAY: answered(50, retries=5)}
    assert states(refused, settling=True) == [Health.UNREACHABLE]


def test_a_rare_refusal_among_rare_requests_is_never_taken_for_a_failure():
    """An ejected endpoint is tried again now and then, long after its path was forgotten."""
    served, retried = {AWAY: answered(1)}, {HOME: Load(errors=1), AWAY: answered(1, retries=1)}
    assert set(states(*([retried] + [{}, {}, served] * 15) * 3)) == {Health.UNREACHABLE}


@pytest.mark.parametrize(
    ("loads", "share"),
    [
        ([Load()], None),
        ([Load(100, 90, 10, timed=100)], 0.1),  # answered 5xx
        ([Load(100, 75, abandoned=25, timed=75)], 0.25),  # never answered
        ([Load(errors=80)], 1),  # refused, with nowhere else to go
        ([Load(errors=50), answered(50, retries=50)], 0),  # refused, and retried
        ([Load(10, errors=10), answered(10, retries=10)], 0),  # reset, and retried
        ([Load(errors=80), answered(30)], 0.25),  # ten requests were refused eight times each
    ],
)
def test_the_share_of_requests_that_fail(loads, share):
    assert outcome_of(loads).failed == share


def test_errors_near_the_threshold_do_not_flicker():
    def failing(errors):
        return {HOME: Load(100, 100 - errors, errors, timed=100)}

    assert states(*[failing(7), failing(3)] * 5) == [Health.FAILING] * 10
    assert states(*[failing(3)] * 5) == [None] * 5


def test_a_stream_that_stays_open_to_a_backup_keeps_the_warning():
    seen = states({SPARE: answered(1, in_progress=1)}, *[{SPARE: Load(in_progress=1)}] * 60, {})
    assert seen == [Health.BACKUP] * 61 + [None]
