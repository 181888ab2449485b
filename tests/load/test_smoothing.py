import numpy as np
import pytest
from pytest import approx

from xds.load.smoothing import Smoother


def feed(smoother, samples):
    """The seconds at which the shares changed."""
    changed = []
    for second, sample in enumerate(samples, 1):
        before = smoother.shares
        smoother.observe({zone: rate for zone, rate in sample.items() if rate})
        if smoother.shares != before:
            changed.append(second)
    return changed


def arrivals(random, seconds, **rates):
    return [{zone: random.poisson(rate) for zone, rate in rates.items()} for _ in range(seconds)]


def settled(**rates):
    smoother = Smoother()
    feed(smoother, [rates] * 12)
    return smoother


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("rate", [50, 5000])
def test_a_tripling_of_random_arrivals_settles_in_twelve_seconds_then_stays_for_a_minute(
    seed, rate
):
    random, smoother = np.random.default_rng(seed), Smoother()
    feed(smoother, arrivals(random, 30, a=rate, b=rate, c=rate))
    changed = feed(smoother, arrivals(random, 75, a=3 * rate, b=rate, c=rate))
    assert changed[0] <= 4
    assert changed[-1] <= 12
    assert smoother.shares["a"] == approx(0.6, abs=0.3 / rate**0.5)


@pytest.mark.parametrize("seed", range(5))
def test_an_hour_of_steady_random_arrivals_hardly_moves_it(seed):
    random, smoother = np.random.default_rng(seed), Smoother()
    changed = feed(smoother, arrivals(random, 3600, a=700, b=200, c=100))
    assert len([second for second in changed if second > 15]) <= 4
    assert smoother.shares == approx({"a": 0.7, "b": 0.2, "c": 0.1}, abs=0.01)


def test_bursts_that_repeat_are_noise_and_do_not_make_it_oscillate():
    smoother = Smoother()
    bursts = [{"a": 4000 if second % 4 == 0 else 0, "b": 1000} for second in range(600)]
    assert len([second for second in feed(smoother, bursts) if second > 30]) <= 1
    assert smoother.shares["a"] == approx(0.5, abs=0.03)


def test_a_change_inside_the_dead_band_sends_nothing():
    smoother = settled(a=1e6, b=1e6)
    assert feed(smoother, [{"a": 1.01e6, "b": 1e6}] * 400) == []
    assert smoother.rate == approx(2e6)


def test_growth_in_every_zone_moves_the_rate_and_not_the_shares():
    smoother = settled(a=700, b=300)
    assert feed(smoother, [{"a": 1400, "b": 600}] * 12) == []
    assert smoother.rate == approx(2000)


def test_a_shift_that_hides_in_the_noise_of_a_window_is_found_later():
    smoother = settled(a=100, b=100)
    changed = feed(smoother, [{"a": 112, "b": 88}] * 200)
    assert len(changed) == 1
    assert changed[0] > 60
    assert smoother.shares["a"] == approx(0.56, abs=0.005)


def test_a_pause_keeps_the_shares_until_it_is_idle():
    smoother = settled(a=700, b=300)
    assert feed(smoother, [{}] * 14) == []
    assert (smoother.rate, smoother.idle) == (0, False)
    feed(smoother, [{}])
    assert smoother.idle
