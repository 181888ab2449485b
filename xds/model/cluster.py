"""How a proxy talks to the backends of an upstream. Times are in seconds."""

from enum import StrEnum

from msgspec import Struct

from xds.model.backend import BackendName

MAX_RETRIES = 32
RESPONSE_WAIT = 15.0  # for a response to begin, where a rule states no timeout
REQUEST_BUFFER_BYTES = 1 << 20  # a request is retried or mirrored only if its body fits
# Envoy's own limits, 3 retries and 1,024 of the rest, would fail requests just as a tier dies.
_AT_ONCE = 65_536


class CheckType(StrEnum):
    HTTP = "HTTP"
    GRPC = "GRPC"
    TCP = "TCP"
    HTTP2 = "HTTP2"  # asks only that the server acknowledge an HTTP/2 frame


class Probe(Struct, frozen=True):
    """An active health check."""

    type: CheckType = CheckType.TCP
    host: str = ""
    path: str = "/"
    statuses: tuple[int, ...] = ()  # none for any 2xx
    service: str = ""
    interval: float = 5.0
    timeout: float = 2.0
    unhealthy_threshold: int = 2
    healthy_threshold: int = 1


class Ejection(Struct, frozen=True):
    """A passive health check. A count of 0 never ejects."""

    # Requests in a row with no answer. Envoy counts a timeout as one, so with few of them a slow
    # page would move all the traffic of a tier with one pod.
    failures: int = 10
    server_errors: int = 0
    time: float = 2.0
    max_time: float = 10.0
    max_percent: int = 100
    # Some cluster of the upstream counts `server_errors`. Envoy decides that where a route points.
    reads_statuses: bool = False


class Balancer(StrEnum):
    ROUND_ROBIN = "RoundRobin"
    LEAST_REQUEST = "LeastRequest"
    RANDOM = "Random"
    CONSISTENT_HASH = "ConsistentHash"


class CircuitBreakers(Struct, frozen=True):
    """How much one proxy has under way to one cluster."""

    max_connections: int = _AT_ONCE
    max_pending_requests: int = _AT_ONCE
    max_requests: int = _AT_ONCE
    max_retries: int = _AT_ONCE


class ClusterSettings(Struct, frozen=True, cache_hash=True):
    """The settings that Envoy has once for each cluster."""

    connect_timeout: float | None = None  # None leaves it to the kind of backend
    balancer: Balancer = Balancer.ROUND_ROBIN
    ejection: Ejection = Ejection()
    probe: Probe | None = None
    idle_timeout: float | None = None  # None for Envoy's hour
    circuit_breakers: CircuitBreakers = CircuitBreakers()
    sessions: bool = False  # a request may name its endpoint


class RetryPolicy(Struct, frozen=True):
    attempts: int = 7
    backoff: float = 0.005
    per_try_timeout: float | None = None
    also_on: tuple[str, ...] = ()  # beside the failures that no backend can have seen
    tries_per_priority: int = 1


class HashKey(Struct, frozen=True):
    """What a request is hashed by: the first of these that it has, else the client's address."""

    header: str = ""
    cookie: str = ""


class RouteSettings(Struct, frozen=True, cache_hash=True):
    """The settings that Envoy has on the route."""

    retry: RetryPolicy = RetryPolicy()
    hash_key: HashKey | None = None


class Forwarding(Struct, frozen=True):
    cluster: str  # where a route points
    clusters: frozenset[str]  # that one, and those that it is made of
    settings: RouteSettings
    mirror: str = ""  # where a mirror points, if a rule has it as one
    websocket: str = ""  # where WebSockets go, if not with other requests


class Trust(StrEnum):
    GIVEN = "given"  # the authorities in `Tls.ca`
    SYSTEM = "system"
    ANYONE = "anyone"
    NOBODY = "nobody"  # what invalid settings become


class Tls(Struct, frozen=True):
    trust: Trust
    sni: str = ""
    ca: bytes = b""
    # The certificate must have one of these.
    dns_names: tuple[str, ...] = ()
    uris: tuple[str, ...] = ()


class Member(Struct, frozen=True):
    """Neighbouring tiers of an upstream that fit in one Envoy cluster."""

    name: str
    backends: tuple[BackendName, ...]
    settings: ClusterSettings
    by_dns: bool = False  # its endpoints are in the cluster itself, since EDS takes no host name
    stat_name: str = ""  # what Envoy's stats call it, if not by its name
    http1: bool = False  # it speaks HTTP/1.1 although its backends declare HTTP/2


class ParentCluster(Struct, frozen=True):
    """A cluster made of others: an aggregate of their priorities, or a composite.

    Envoy tells each of them of every cluster that it adds, and each then searches its list. So its
    start takes time by the number of parents, times the length of their lists, times all clusters.
    """

    name: str
    clusters: tuple[str, ...]
    by_attempt: bool = False  # a composite, whose list has the cluster of each try of a request
    routed: bool = True  # a route or a mirror may point to it, and not only another parent
    buffered: bool = False  # a request is passed on only once it is whole
    callout: bool = False  # Envoy itself calls it, and so no listener measures its requests
    reads_statuses: bool = False  # as in the Ejection of its clusters
    max_retries: int = _AT_ONCE  # Envoy counts retries where the route points
    stat_name: str = ""  # what Envoy's stats call it, if not by its name


class Layout(Struct, frozen=True):
    """The clusters of one upstream."""

    entry: str  # where a route points
    members: tuple[Member, ...]
    parents: tuple[ParentCluster, ...] = ()
    mirror: str = ""  # where a mirror points
    websocket: str = ""  # where WebSockets go, if not to the entry
    retry: RetryPolicy = RetryPolicy()  # with the retries that stay in their priority

    @property
    def names(self) -> frozenset[str]:
        return frozenset(m.name for m in self.members) | {parent.name for parent in self.parents}


class Transport(Struct, frozen=True, cache_hash=True):
    """How a cluster connects."""

    connect_timeout: float
    http2: bool = False
    tls: Tls | None = None
    # The backups that need something else, by the name that their localities carry.
    exceptions: tuple[tuple[str, Tls | None], ...] = ()
    client_secret: str = ""  # the certificate to present, by its name in SDS
    alpn: str = ""  # the protocol to offer in TLS, if any
    keepalive: bool = False  # TCP keepalive, which a Unix socket does not have
    callout: bool = False  # as in a ParentCluster
