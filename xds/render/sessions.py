"""Session persistence. The client holds its pod's address, so every proxy finds the same pod.

Envoy looks the address up among the endpoints of the route's cluster, and ignores any other.
"""

from functools import cache, lru_cache

from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.config.route import v3 as rds
from envoy_data_plane.envoy.extensions.filters.http.stateful_session import v3 as stateful
from envoy_data_plane.envoy.extensions.filters.network.http_connection_manager.v3 import HttpFilter
from envoy_data_plane.envoy.extensions.http.stateful_session.cookie.v3 import (
    CookieBasedSessionState,
)
from envoy_data_plane.envoy.extensions.http.stateful_session.header.v3 import (
    HeaderBasedSessionState,
)
from envoy_data_plane.envoy.type.http.v3 import Cookie, CookieAttribute
from envoy_data_plane.google.protobuf import Any

from xds.model.resource import version_of
from xds.model.route import FieldMatch, HeaderEdits
from xds.model.session import Session
from xds.model.upstream import Upstream

_FILTER = "envoy.filters.http.stateful_session"


@cache
def session_filter() -> HttpFilter:
    """The filter of every listener, which is off until a route turns it on."""
    config = Any.pack(stateful.StatefulSession())
    return HttpFilter(name=_FILTER, typed_config=config, disabled=True)


@lru_cache(maxsize=1 << 10)
def keeping_pod(session: Session, scheme: str) -> bytes:
    """A field of a Route."""
    if session.by_header:
        kind, state = "header", Any.pack(HeaderBasedSessionState(name=session.name))
    else:
        attributes = [CookieAttribute(*each) for each in _attributes(session, scheme)]
        cookie = Cookie(name=session.name, path=session.path, attributes=attributes)
        kind, state = "cookie", Any.pack(CookieBasedSessionState(cookie=cookie))
    extension = core.TypedExtensionConfig(f"envoy.http.stateful_session.{kind}", state)
    config = stateful.StatefulSessionPerRoute(stateful_session=stateful.StatefulSession(extension))
    return bytes(rds.Route(typed_per_filter_config={_FILTER: Any.pack(config)}))


def has_backend_cookie(session: Session, upstream: Upstream) -> FieldMatch:
    """Matches the requests of sessions that began on this one of a rule's backends."""
    pair = _backend_cookie(session, upstream)
    return FieldMatch("cookie", rf"(\C*;\s*)?{pair}(;\C*)?", regex=True)


def setting_backend_cookie(session: Session, upstream: Upstream, scheme: str) -> HeaderEdits:
    attributes = (f"{k}={v}" if v else k for k, v in _attributes(session, scheme))
    fields = (_backend_cookie(session, upstream), f"Path={session.path}", *attributes, "HttpOnly")
    return HeaderEdits(add=(("set-cookie", "; ".join(fields)),))


def _backend_cookie(session: Session, upstream: Upstream) -> str:
    """A second cookie. Envoy picks a cluster by weight before it reads the one for the pod."""
    name, value = (version_of(each.encode())[:12] for each in (session.name, str(upstream.primary)))
    return f"backend-{name}={value}"


def _attributes(session: Session, scheme: str) -> list[tuple[str, str]]:
    # Not Envoy's `ttl`: it puts a time in the cookie, by a clock that differs from node to node.
    lifetime = [("Max-Age", str(session.max_age))] if session.max_age else []
    return lifetime + ([("Secure", "")] if scheme == "https" else [])
