"""What a cluster stands for, before any endpoint is looked up."""

from msgspec import Struct

from xds.model.backend import BackendName
from xds.model.cluster import Member
from xds.model.ref import Ref


class Backup(Struct, frozen=True):
    name: BackendName
    weight: int = 1


class Upstream(Struct, frozen=True, cache_hash=True):
    """A primary and the backups behind it. Its cluster and its assignment share its name."""

    name: str
    primary: BackendName
    # Tier by tier. None leaves the choice to the primary's own policy.
    backups: tuple[tuple[Backup, ...], ...] | None = None
    # The route or policy that holds the backendRefs. Upstreams of one name differ only in it, and
    # have the same clusters. None for a Service port asked for by name.
    owner: Ref | None = None
    # Its backends serve gRPC, whatever their appProtocol. Those of a GRPCRoute always do.
    grpc: bool = False
    # It is for gRPC clients with no proxy, which reject an assignment that holds a socket.
    without_sockets: bool = False
    # Narrows it to one of the clusters that it is split into.
    member: Member | None = None
    # Its requests may name their pod, by a rule's sessionPersistence.
    sessions: bool = False
