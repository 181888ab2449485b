"""Writes automatic drains into an assignment's version, which a proxy repeats when it reconnects.

Replicas store nothing, so that is how a restarted one learns which zones were drained.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec
from msgspec.structs import replace

from xds.model.backend import BackendName, Pool
from xds.model.drain import Drain
from xds.model.resource import Resource, version_of

# The backend's place in its pool, the region, the zone and the percent.
Mark = tuple[
    Annotated[int, msgspec.Meta(ge=0)], str, str, Annotated[float, msgspec.Meta(gt=0, le=95)]
]

ENDING = b"]]".hex().encode()  # of every marked version
_HASH_LENGTH = len(version_of(b""))


def marked(
    assignment: Resource, pool: Pool, drains: Mapping[BackendName, Sequence[Drain]]
) -> Resource:
    marks = [
        (place, drain.zone.region, drain.zone.zone, drain.percent)
        for place, backend in enumerate(pool.backends)
        for drain in drains.get(backend.name, ())
        if drain.automatic
    ]
    if not marks:
        return assignment
    # In hexadecimal, since the version of a whole response is computed from those of its parts.
    return replace(assignment, version=assignment.version + msgspec.json.encode(marks).hex())


def marks_in(version: str) -> list[Mark]:
    try:
        return msgspec.json.decode(bytes.fromhex(version[_HASH_LENGTH:]), type=list[Mark])
    except (ValueError, msgspec.DecodeError):
        return []
