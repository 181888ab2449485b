import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.effort import examples
from tests.support.server import Server

# With this set, each server that a test starts would compile all its imports again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
Server.forking = True

settings.register_profile(
    "seeded",
    max_examples=examples(100),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=[True, False], ids=["delta", "sotw"])
def delta(request):
    return request.param
