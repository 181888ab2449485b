"""What a Gateway serves on each port."""

from msgspec import Struct


class Tls(Struct, frozen=True):
    """Secrets go by name, so that rotating one leaves the listener and its connections alone."""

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


class KeyPair(Struct, frozen=True):
    chain: bytes
    key: bytes

    def __repr__(self) -> str:
        return "KeyPair(...)"  # keeps the key out of logs
