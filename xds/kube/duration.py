"""Reads durations such as 30s, 1h30m or 7d. Objects allow only Gateway API's units."""

from functools import lru_cache
from typing import Annotated

import durationpy
from msgspec import Meta

DURATION_PATTERN = r"^([0-9]{1,5}(h|m|s|ms)){1,4}$"
Duration = Annotated[str, Meta(pattern=DURATION_PATTERN)]


@lru_cache(maxsize=256)
def seconds(duration: str) -> float:
    """The length of a duration. Raises ValueError for text that is not one."""
    return durationpy.from_str(duration or "0s").total_seconds()
