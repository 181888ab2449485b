"""The rules of a route, checked and resolved. Every kind of route becomes these."""

from enum import Enum, auto

from msgspec import Struct

from xds.model.session import Session
from xds.model.upstream import Upstream


class Comparison(Enum):
    EXACT = auto()
    PREFIX = auto()  # of whole path segments
    REGEX = auto()


class FieldMatch(Struct, frozen=True):
    """A condition on a header or a query parameter."""

    name: str
    value: str
    regex: bool = False


class Match(Struct, frozen=True):
    rank: tuple[int, ...]  # the lowest is tried first
    comparison: Comparison
    path: str  # a prefix has no trailing slash, so the root is empty
    headers: tuple[FieldMatch, ...] = ()
    query: tuple[FieldMatch, ...] = ()
    grpc: bool = False


class HeaderEdits(Struct, frozen=True):
    """Changes to headers, with names in lower case. Removal comes first, and adding last."""

    remove: tuple[str, ...] = ()
    set: tuple[tuple[str, str], ...] = ()
    add: tuple[tuple[str, str], ...] = ()

    def then(self, later: "HeaderEdits") -> "HeaderEdits":
        undone = {*later.remove, *(name for name, _ in later.set)}
        return HeaderEdits(
            self.remove + later.remove,
            tuple(header for header in self.set if header[0] not in undone) + later.set,
            tuple(header for header in self.add if header[0] not in undone) + later.add,
        )


class PathEdit(Struct, frozen=True):
    value: str
    whole: bool  # else only the prefix that matched is replaced


class Redirect(Struct, frozen=True):
    status: int
    scheme: str = ""
    hostname: str = ""
    port: int | None = None
    path: PathEdit | None = None


class Rewrite(Struct, frozen=True):
    hostname: str = ""
    path: PathEdit | None = None


class Mirror(Struct, frozen=True):
    upstream: Upstream
    share: float  # of the requests, from 0 to 1


class Cors(Struct, frozen=True):
    origins: tuple[str, ...]
    methods: tuple[str, ...]
    headers: tuple[str, ...]
    exposed: tuple[str, ...]
    credentials: bool
    max_age: int


class Filters(Struct, frozen=True, cache_hash=True):
    request: HeaderEdits = HeaderEdits()
    response: HeaderEdits = HeaderEdits()
    redirect: Redirect | None = None
    rewrite: Rewrite = Rewrite()
    mirrors: tuple[Mirror, ...] = ()
    cors: Cors | None = None

    def then(self, later: "Filters") -> "Filters":
        return Filters(
            self.request.then(later.request),
            self.response.then(later.response),
            self.redirect or later.redirect,
            Rewrite(
                later.rewrite.hostname or self.rewrite.hostname,
                later.rewrite.path or self.rewrite.path,
            ),
            self.mirrors + later.mirrors,
            later.cors or self.cors,
        )


class RuleRetry(Struct, frozen=True):
    codes: tuple[int, ...]
    attempts: int
    backoff: float | None


class RequestPolicy(Struct, frozen=True, cache_hash=True):
    """How long and how often a request is tried. Seconds; 0 is for ever and None the default."""

    request: float | None = None
    attempt: float | None = None
    retry: RuleRetry | None = None


class Share(Struct, frozen=True):
    """A part of a rule's requests. With no upstream and no redirect, they fail."""

    upstream: Upstream | None
    weight: int = 1
    filters: Filters = Filters()  # the rule's, then the backendRef's


class Rule(Struct, frozen=True):
    name: str
    matches: tuple[Match, ...]  # none for TCP, TLS and UDP
    shares: tuple[Share, ...]  # at least one, and none of weight 0
    request_policy: RequestPolicy = RequestPolicy()
    failure_status: int = 500
    session: Session | None = None
