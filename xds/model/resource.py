"""An xDS resource, encoded and ready to send."""

from enum import StrEnum
from hashlib import blake2b

from msgspec import Struct

_PREFIX = "type.googleapis.com/envoy."

# Begins the name of the assignment that retained clusters wait for, and never get.
NEVER_SENT = "zonewise-stand-in"


class ResourceType(StrEnum):
    """The types of xDS resource, in the order in which a stream is answered."""

    CLUSTER = _PREFIX + "config.cluster.v3.Cluster"
    ASSIGNMENT = _PREFIX + "config.endpoint.v3.ClusterLoadAssignment"
    SECRET = _PREFIX + "extensions.transport_sockets.tls.v3.Secret"
    LISTENER = _PREFIX + "config.listener.v3.Listener"
    ROUTES = _PREFIX + "config.route.v3.RouteConfiguration"
    FILTER = _PREFIX + "config.core.v3.TypedExtensionConfig"  # a TCP proxy, or the rate limits

    @property
    def label(self) -> str:
        return ("cds", "eds", "sds", "lds", "rds", "ecds")[list(ResourceType).index(self)]


class Resource(Struct, frozen=True):
    name: str
    version: str
    body: bytes
    # For a listener, a route configuration or a filter: every cluster that it can send traffic to,
    # the members of aggregates included.
    clusters: frozenset[str] = frozenset()
    # For a cluster: it warms until it has the assignment of its own name.
    takes_assignment: bool = False
    # For a cluster: it warms on DNS or health checks too, which only its ACK tells us of.
    warms_slowly: bool = False
    # For an assignment: it is empty, as its backend does not exist.
    placeholder: bool = False

    def __repr__(self) -> str:
        return f"Resource({self.name!r}, {self.version!r})"  # a body can hold a private key


def version_of(content: bytes) -> str:
    """A content hash, so that replicas and restarts agree."""
    return blake2b(content, digest_size=8).hexdigest()
