"""How thorough a run is. With CI set, as in .ci/run, it takes none of the short cuts."""

import os

THOROUGH = bool(os.environ.get("CI"))

# What a test's server has in place of these constants in a quick run.
SHORT_TIMERS = {"xds.protocol.stream.DRAIN_SECONDS": 1.0}


def examples(count):
    """How many of a property's examples or seeds to try: all, or a fifth in a quick run."""
    return count if THOROUGH else max(1, count // 5)
