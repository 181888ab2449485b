import random

import pytest

from xds.peers.rebalance import surplus


@pytest.mark.parametrize("counts", [[2, 1, 1], [200], [110, 100, 92], [0, 5, 5]])
def test_a_replica_near_the_mean_keeps_its_proxies(counts):
    assert surplus(counts[0], counts[1:]) == 0


@pytest.mark.parametrize("start", [[250, 250, 0], [5000, 0, 0], [3, 3, 0], [500, 500, 0, 0, 0, 0]])
def test_five_minutes_of_small_rounds_even_out_any_pile(start):
    chance, counts = random.Random(0), list(start)
    for _ in range(60):
        for index, own in enumerate(counts):
            leaving = surplus(own, counts[:index] + counts[index + 1 :])
            assert leaving <= max(2, own / 20 + 1)
            counts[index] -= leaving
            for _ in range(leaving):
                counts[chance.randrange(len(counts))] += 1
    assert max(counts) <= 1.1 * sum(counts) / len(counts) + 1
