"""How long to wait before asking the API server again."""

import random
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_exponential
from tenacity.wait import wait_base

from xds.sources.kubernetes.errors import ApiError


class _Backoff(wait_base):
    """The wait before a retry: short for an outage, long for a refusal, at least Retry-After."""

    def __init__(self) -> None:
        self._outage = wait_exponential(multiplier=0.1, max=5)
        # Counted apart: a server that is starting refuses for a moment, after a long outage.
        self._refusals = 0

    def __call__(self, state: RetryCallState) -> float:
        error = failure_of(state)
        self._refusals = self._refusals + 1 if error.refused else 0
        wait = (
            min(0.25 * 2.0 ** min(self._refusals, 7), 30) if error.refused else self._outage(state)
        )
        return max(wait, error.retry_after) * random.uniform(1, 1.2)


def failure_of(state: RetryCallState) -> ApiError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, ApiError)
    return error


def retrying(*, refusals: bool, **options: Any) -> AsyncRetrying:
    """Retries failed requests, refused ones only if asked to. The options are tenacity's."""
    retry = retry_if_exception(
        lambda error: isinstance(error, ApiError) and (refusals or not error.refused)
    )
    return AsyncRetrying(retry=retry, wait=_Backoff(), reraise=True, **options)
