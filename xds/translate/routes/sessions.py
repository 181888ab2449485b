"""Reads a rule's `sessionPersistence`, as any release of Gateway API spells it."""

from collections.abc import Callable
from hashlib import blake2b
from math import ceil

from msgspec.json import encode
from msgspec.structs import replace

from xds.kube.duration import seconds
from xds.kube.route import GrpcRule, HttpRule, SessionCookie
from xds.model.ref import Ref
from xds.model.session import Session
from xds.model.upstream import Upstream
from xds.translate import syntax
from xds.translate.conditions import InvalidField


def read_session(
    field: str, route: Ref, rule: HttpRule | GrpcRule, warn: Callable[[str, str], None]
) -> Session | None:
    """`warn` is told of each field that has no effect."""
    spec = rule.session_persistence
    if spec is None:
        return None
    syntax.choice(f"{field}.type", spec.type, ("Cookie", "Header"))
    cookie, by_header = spec.cookie or spec.cookie_config or SessionCookie(), spec.type == "Header"
    stated = (spec.header.name if by_header and spec.header else cookie.name) or spec.session_name
    name = syntax.token(field, stated) if stated else _default_name(route, rule)
    if spec.idle_timeout:
        warn(f"{field}.idleTimeout", "has no effect, since proxies keep no record of a session")
    if by_header:
        if spec.absolute_timeout:
            warn(f"{field}.absoluteTimeout", "has no effect, since a header has no lifetime")
        if sum(ref.weight > 0 for ref in rule.backend_refs) > 1:
            warn(field, "a header cannot keep a client on one of several backendRefs; use a cookie")
        return Session(name.lower(), by_header=True)
    if ";" in syntax.path(f"{field}.cookie.path", cookie.path):
        raise InvalidField(f"{field}.cookie.path", "must not hold the character ';'")
    max_age = ceil(seconds(spec.absolute_timeout or "0s")) or None
    return Session(name, path=cookie.path, max_age=max_age)


def with_sessions(upstream: Upstream) -> Upstream:
    """The upstream under a name of its own, since its clusters differ from those of other rules."""
    return replace(upstream, name=f"{upstream.name}~sessions", sessions=True)


def _default_name(route: Ref, rule: HttpRule | GrpcRule) -> str:
    """A name that is the rule's own, and outlasts a change of its backends or of its position."""
    digest = blake2b(encode((route, rule.name or rule.matches)), digest_size=6)
    return f"session-{digest.hexdigest()}"
