"""What clients got, as proxies log it and replicas share it, and how proxies sample their logs."""

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.evidence import PodSample
from xds.model.ref import Ref

# A listener logs every request up to this rate. Past it the listener is *busy*, and logs one in
# BUSY_ONE_IN of the ordinary ones. Each of those then counts for that many.
FULL_RATE, FULL_BURST, BUSY_ONE_IN = 25, 5000, 20
BUSY_MARK = "zonewise.busy"  # the metadata of a request that came while the listener was busy
# Not ordinary, and always logged: these flags, a status from 500, and what is long or large.
ALWAYS_LOGGED_FLAGS = ("UH", "UT", "UR", "UF", "UC", "UO", "DC", "URX", "UPE", "NC")
LARGE_BYTES, LARGE_MILLISECONDS = 256 << 10, 5  # the size of a quicker response is not looked at

# In seconds: how often an open request or connection is logged, and how often logs are sent.
PERIOD, FLUSH = 4, 2
UDP_PERIOD = 61  # a session of one datagram ends after 60, and so is logged once

Key = tuple[str, Ref | None]  # an upstream's name, and the Gateway whose policies apply


class Tally(Struct, array_like=True):
    """Sums over the requests, or TCP connections, of one zone's clients to one upstream."""

    requests: float = 0
    failures: float = 0
    attempts: float = 0
    timed: float = 0  # those answered, or still waiting after PERIOD
    milliseconds: float = 0  # until the response began, retries included
    causes: dict[str, float] = {}  # the failures, by their cause in words
    sampled: bool = False  # a listener was busy

    def add(self, other: "Tally") -> None:
        self.requests += other.requests
        self.failures += other.failures
        self.attempts += other.attempts
        self.timed += other.timed
        self.milliseconds += other.milliseconds
        self.sampled |= other.sampled
        for cause, count in other.causes.items():
            self.causes[cause] = self.causes.get(cause, 0) + count


class Logged(Struct, array_like=True):
    """What was logged of one zone's clients and one upstream in about a second."""

    key: Key  # with an empty name for requests that failed before they had an upstream
    primary: str
    source: str
    tally: Tally
    local: float = 0  # requests that stayed in their zone
    crossing: float = 0
    bytes: dict[str, dict[str, float]] = {}  # by backend and its zone, in both directions
    pods: dict[str, str] = {}  # those that failed a request or an attempt, with the cause


class Unreported(Struct, frozen=True, array_like=True):
    """Failures of a pod that a proxy's load reports leave out."""

    proxy: str
    backend: BackendName
    failures: PodSample


class Batch(Struct, array_like=True):
    """One replica's logs of about a second."""

    logged: list[Logged] = []
    unreported: list[Unreported] = []
