"""The verdict on a zone, and the limits on a drain, as pure functions."""

import pytest

from xds.load.steps import PROBE, Terms, least_share, relent
from xds.load.verdict import Symptom, Thresholds, Verdict, judge
from xds.model.location import Location
from xds.model.sickness import Cut, Sample

A, B, C, D, E, F = (Location("r", zone) for zone in "abcdef")


def fared(requests=100, errors=0, ms=50, unanswered=0, in_flight=0):
    timed = requests - unanswered if ms else 0
    return Sample(requests, errors, unanswered, in_flight, timed, timed * ms)


def at_home(a, b=None, c=None):
    """Each zone's one proxy sends to its own zone."""
    b = b or fared()
    return {"a": {(A, A): a}, "b": {(B, B): b}, "c": {(C, C): c or b}}


def verdict(reports, shared=False, **limits):
    return judge(reports, A, Thresholds(**limits), shared=shared).verdict


@pytest.mark.parametrize(
    ("reports", "symptom", "evidence"),
    [
        (at_home(fared(errors=50)), Symptom.ERRORS, "50% of requests fail, against 0% in other"),
        (at_home(fared(ms=500)), Symptom.LATENCY, "take 500 ms, against 50 ms"),
        (at_home(fared(unanswered=100, in_flight=200)), Symptom.ERRORS, "100% of requests fail"),
        (
            at_home(fared(ms=0, in_flight=55), fared(ms=0, in_flight=5)),
            Symptom.IN_FLIGHT,
            "in flight 10.0 times as long",
        ),
    ],
)
def test_a_zone_that_does_worse_than_the_others_is_a_suspect(reports, symptom, evidence):
    found = judge(reports, A, Thresholds(), shared=False)
    assert (found.verdict, found.symptom) == (Verdict.SUSPECT, symptom)
    assert evidence in found.evidence


@pytest.mark.parametrize(
    "reports",
    [
        at_home(fared(errors=50), fared(errors=50)),
        at_home(fared(ms=500), fared(ms=500)),
        at_home(fared(ms=6), fared(ms=1)),
        at_home(fared(in_flight=500)),  # streams, whose answers begin in good time
        at_home(fared(), fared(errors=90, ms=5), fared(ms=30)),  # another zone's quick errors
    ],
)
def test_a_zone_that_is_no_worse_is_well(reports):
    assert verdict(reports) is Verdict.WELL


def test_low_rates_give_no_verdict_and_chance_gives_only_doubt():
    assert verdict(at_home(fared(10, errors=10))) is Verdict.UNKNOWN
    assert verdict(at_home(fared(errors=100), fared(5))) is Verdict.UNKNOWN
    assert verdict(at_home(fared(20, errors=3), fared(20))) is Verdict.DOUBTFUL
    assert verdict(at_home(fared(unanswered=12, in_flight=100))) is Verdict.DOUBTFUL


@pytest.mark.parametrize("sick", [fared(ms=500), fared(errors=20)])
@pytest.mark.parametrize("others", [fared(unanswered=25, in_flight=25), fared(unanswered=90)])
def test_unanswered_requests_elsewhere_neither_clear_nor_convict_a_zone(sick, others):
    assert verdict(at_home(sick, others)) is Verdict.DOUBTFUL


def test_a_backlog_where_its_traffic_was_moved_to_speaks_for_a_zone():
    moved = {(A, A): fared(ms=500), (A, B): fared(unanswered=25, in_flight=25)}
    assert verdict({"a": moved}) is Verdict.WELL


def test_the_thresholds_are_the_policys():
    assert verdict(at_home(fared(errors=30)), failing=0.4) is Verdict.WELL
    assert verdict(at_home(fared(ms=200)), slower=5) is Verdict.WELL


@pytest.mark.parametrize("bad", [fared(errors=50), fared(ms=500)])
def test_the_same_clients_in_other_zones_tell_a_sick_zone_from_bad_requests(bad):
    assert verdict(at_home(bad) | {"a": {(A, A): bad, (A, B): fared()}}) is Verdict.SICK
    assert verdict(at_home(bad) | {"a": {(A, A): bad, (A, B): bad}}) is Verdict.CLIENTS


def test_clients_in_another_region_do_not_make_a_zone_slow():
    far = Location("elsewhere", "x")
    assert verdict(at_home(fared()) | {"x": {(far, A): fared(1000, ms=300)}}) is Verdict.WELL


@pytest.mark.parametrize(
    "lie",
    [
        {(A, A): fared(10_000, errors=10_000)},
        {(A, A): fared(1, ms=3e6)},
        {(B, A): fared(10_000, errors=10_000), (B, B): fared(10_000)},
    ],
)
@pytest.mark.parametrize("honest", [3, 100])
def test_one_proxy_cannot_make_a_zone_look_bad_where_others_send_to_it(lie, honest):
    reports = at_home(fared(honest)) | {"liar": lie}
    assert verdict(reports, shared=True) not in (Verdict.SUSPECT, Verdict.SICK)


def test_one_proxy_cannot_make_the_other_zones_look_good():
    bad = fared(errors=50)
    reports = at_home(bad, bad) | {"a2": {(A, A): bad}, "liar": {(B, B): fared(10_000)}}
    assert verdict(reports, shared=True) is Verdict.WELL


def test_proxies_that_agree_are_believed():
    reports = at_home(fared(errors=50)) | {"a2": {(A, A): fared(errors=40)}}
    assert verdict(reports, shared=True) is Verdict.SUSPECT


def least(pods, drained=(), part=1 / 3, capacity=0, rate=0):
    terms = Terms(True, Thresholds(), dict(zip((A, B, C, D, E, F), pods, strict=False)), capacity)
    return least_share(A, terms, drained, part, rate)


def test_at_most_one_zone_in_three_is_drained():
    assert least([2, 2, 2]) == least([2] * 6, [B], 1 / 6) == PROBE
    assert least([2, 2]) == least([2, 2, 2], [B]) == least([2] * 6, [B, C], 1 / 6) == 1


def test_no_more_moves_than_the_other_zones_can_take():
    # Four pods good for 60 each serve 200 already, so 40 of this zone's 100 fit.
    assert least([2, 2, 2], capacity=60, rate=300) == 0.6
    assert least([2, 2, 2], capacity=50, rate=300) == 1
    # With no stated capacity, two pods of twelve may get 60% more.
    assert least([10, 1, 1], part=10 / 12) == 0.88


@pytest.mark.parametrize(("keeps", "floor"), [(PROBE, 0.75), (0.2, 0.75), (0.6, 0.8), (0.9, 1)])
def test_after_a_strain_a_drain_moves_half_as_much_and_a_quarter_at_most(keeps, floor):
    after = relent(Cut(keeps), now=100)
    assert (after.keeps, after.floor) == (1, floor)
