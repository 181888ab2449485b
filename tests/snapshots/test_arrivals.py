from xds.snapshots.arrivals import LONGEST_SECONDS, QUIET_SECONDS, Arrivals


def test_an_arrival_ends_with_a_quiet_moment_and_endless_churn_is_none():
    now, arrivals = 0, Arrivals(lambda: now)
    assert not arrivals.in_progress()
    for now in range(300):
        arrivals.note()
        assert arrivals.in_progress() == (now < LONGEST_SECONDS)
    now += QUIET_SECONDS
    arrivals.note()
    assert arrivals.in_progress()
    now += QUIET_SECONDS
    assert not arrivals.in_progress()
