"""A client of the server, and the part of it that decides what it is sent."""

from msgspec import Struct

from xds.model.location import Location
from xds.model.ref import Ref


class Binding(Struct, frozen=True):
    """What a proxy's bootstrap and version ask of its listeners."""

    # These two let several proxies of a Gateway fit on one machine.
    address: str = ""  # empty for every address
    port_offset: int = 0
    # It takes the filters of TCP and TLS routes by ECDS. The bootstrap decides, as a switch would
    # close a running proxy's connections.
    ecds: bool = False
    # It is an Envoy before 1.40, which can limit a request's body only by holding it.
    buffers_bodies: bool = False


class Audience(Struct, frozen=True, cache_hash=True):
    """The part of a proxy's identity that decides which resources it is sent."""

    gateway: Ref | None = None
    location: Location = Location()
    binding: Binding = Binding()
    proxyless: bool = False  # a gRPC client, not an Envoy
    # The namespaces whose Services it may ask for by name. None for all.
    namespaces: frozenset[str] | None = None
    # The node fields that the operator declared relevant to the endpoint hook, with their values.
    traits: tuple[tuple[str, str], ...] = ()


class Proxy(Struct, frozen=True):
    id: str
    cluster: str
    user_agent: str
    # As the proxy put it: Nodes have not yet filled the gaps in its location.
    audience: Audience
    metadata: tuple[tuple[str, str], ...] = ()  # its top-level scalars


class Subscriber(Struct, frozen=True, cache_hash=True):
    """A proxy's list of assignments. `Graph.on_interest` tells of each as it comes and goes.

    Streams that agree in all three fields are one subscriber.
    """

    proxy: str  # its node's cluster and id
    audience: Audience
    names: frozenset[str]
