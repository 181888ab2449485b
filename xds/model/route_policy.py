"""What RoutePolicies ask of a listener or a rule."""

from msgspec import Struct

from xds.model.networks import EVERYWHERE, Networks


class Sources(Struct, frozen=True, cache_hash=True):
    """Which clients may connect. The two sets stay apart, since their difference is many CIDRs."""

    allow: Networks = EVERYWHERE
    deny: Networks = Networks()

    def __and__(self, other: "Sources") -> "Sources":
        return Sources(self.allow & other.allow, self.deny | other.deny)

    @property
    def admitted(self) -> Networks:
        return self.allow - self.deny


ANY_SOURCE = Sources()


class RateLimit(Struct, frozen=True):
    name: str  # of the policy's target. Requests under one name are counted together.
    requests: int
    seconds: float
    burst: int
    by_client: bool = False
    by_header: str = ""


class RuleLimits(Struct, frozen=True, cache_hash=True):
    """The settings that a rule inherits from the strongest RoutePolicy that has each."""

    rate_limit: RateLimit | None = None
    max_body_bytes: int = 0  # 0 is no limit
    encodings: tuple[str, ...] = ()  # in which responses are compressed
