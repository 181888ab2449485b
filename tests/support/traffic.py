"""Requests for tests: one, a batch, or steady traffic in the background.

with Traffic(url) as traffic:
    traffic.wait_for({"a1"})
    ...
assert not traffic.failures
"""

import time
from contextlib import closing

from xds.demo.traffic import Caller, Traffic, by_pod

__all__ = ["Traffic", "by_pod", "count_answers", "send", "wait_for_answer"]


def send(url, **options):
    """One Answer. Options: headers, method, body, source (address), timeout."""
    with closing(Caller(url, **options)) as caller:
        return caller.send()


def count_answers(url, count=50, **options):
    """Who answers so many requests, sent one after another."""
    with closing(Caller(url, **options)) as caller:
        return by_pod([caller.send() for _ in range(count)])


def wait_for_answer(url, wanted=lambda answer: answer.ok, seconds=60, **options):
    """Asks until an Answer is as wanted."""
    deadline = time.monotonic() + seconds
    while not wanted(answer := send(url, **options)):
        assert time.monotonic() < deadline, f"still {answer}"
        time.sleep(0.03)
    return answer
