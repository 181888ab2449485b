"""What a Gateway serves on each port."""

from msgspec import Struct

from xds.model.ref import Ref


class Tls(Struct, frozen=True):
    """A listener's TLS. Secrets go by name, so that rotating one leaves its connections alone."""

    certificates: tuple[str, ...]
    client_ca: str = ""
    client_optional: bool = False


class FilterChain(Struct, frozen=True, cache_hash=True):
    """The Gateway listeners behind one filter chain and one route configuration.

    That is all the HTTP listeners of a port, or one HTTPS listener.
    """

    name: str  # of its route configuration
    port: int
    listeners: tuple[tuple[str, str], ...]  # the name and the hostname of each, "*" for any
    tls: Tls | None = None
    # The hostnames of the port's other listeners, which need a connection of their own.
    foreign: tuple[str, ...] = ()


class L4Chain(Struct, frozen=True, cache_hash=True):
    """The traffic of a TCP, TLS or UDP listener that one route takes."""

    listener: str  # its key
    route: Ref | None  # None refuses the traffic
    server_names: tuple[str, ...] = ()  # for TLS; none for any
    tls: Tls | None = None  # if the proxy terminates it


class L4Forwarding(Struct, frozen=True, cache_hash=True):
    """Where a route sends connections or datagrams. Times are in seconds."""

    clusters: tuple[tuple[str, int], ...]  # with their weights; "" for a share that is refused
    attempts: int  # to connect, the first included
    backoff: float
    by_client_address: bool
    idle_timeout: float | None  # None leaves it to the listener
    max_age: float | None
    # UDP sessions restart when these change: endpoints whose removal Envoy would not act on.
    followed_endpoints: tuple[str, ...] = ()


class KeyPair(Struct, frozen=True):
    chain: bytes
    key: bytes

    def __repr__(self) -> str:
        return "KeyPair(...)"  # keeps the key out of logs
