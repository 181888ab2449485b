"""What a client may read, by the names in its certificate or by its token."""

from collections.abc import Iterable

from msgspec import Struct

from xds.model.limits import StreamError
from xds.model.ref import Ref

DOMAIN = "zonewise.internal"
PEER_NAME = f"peer.{DOMAIN}"
TOKEN_HEADER = "zonewise-token"


class Identity(Struct, frozen=True):
    gateways: frozenset[Ref] | None = frozenset()  # None for all
    namespaces: frozenset[str] | None = frozenset()  # None for all
    peer: bool = False

    @classmethod
    def unchecked(cls) -> "Identity":
        """The identity of a client without TLS, which is taken at its word."""
        return cls(None, None, peer=True)

    @classmethod
    def of_names(cls, dns_names: Iterable[str]) -> "Identity":
        """The identity that a certificate's names grant. Wildcards and other names grant none."""
        gateways: set[Ref] = set()
        namespaces: set[str] = set()
        everywhere = peer = False
        for dns_name in map(str.lower, dns_names):
            if "*" in dns_name or not dns_name.endswith(f".{DOMAIN}"):
                continue
            match dns_name.removesuffix(f".{DOMAIN}").split("."):
                case [*name, namespace, "gateway"] if name:
                    gateways.add(Ref("Gateway", namespace, ".".join(name)))
                    namespaces.add(namespace)
                case [namespace, "namespace"]:
                    namespaces.add(namespace)
                case ["all-namespaces"]:
                    everywhere = True
                case ["peer"]:
                    peer = True
        return cls(frozenset(gateways), None if everywhere else frozenset(namespaces), peer)

    @property
    def is_proxy(self) -> bool:
        return self.namespaces is None or bool(self.namespaces or self.gateways)

    def may_read(self, gateway: Ref | None) -> bool:
        return gateway is None or self.gateways is None or gateway in self.gateways


class Admission(Struct, frozen=True):
    """What a token allows, and until when."""

    identity: Identity
    expires_at: float  # seconds since the epoch


class NotReviewed(StreamError):
    """Raised when nobody can say just now whether a token is good."""
