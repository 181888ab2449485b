"""The answer for one location: priority 0, 1, 2 and so on."""

from msgspec import Struct

from xds.model.backend import BackendName, Endpoint


class Part(Struct, frozen=True):
    """Endpoints of one backend that split a share of their priority's traffic evenly."""

    backend: BackendName
    endpoints: tuple[Endpoint, ...]
    share: float  # relative to the other parts of the priority
    reason: str
    origin: str  # the object or flag that decided it
    backup: bool = False
    widened: bool = False  # reaches farther than its policy prefers
    own_reason: str = ""  # of a backup: `reason` without the words on why it stands in
    drained: bool = False  # a drain took all or some of its share
    relieves: bool = False  # it takes what a drain moved
    own_origin: str = ""  # of a backup: `origin` without the object that named it


Row = list[Part]  # a priority in the making


class Priority(Struct, frozen=True):
    parts: tuple[Part, ...]

    @property
    def endpoints(self) -> tuple[Endpoint, ...]:
        return tuple(endpoint for part in self.parts for endpoint in part.endpoints)
