"""Which statistics an Envoy keeps, and which of them its status port shows."""

from urllib.parse import quote

from xds.model.fleet import Stats

# None of these names a route, a backend or a certificate.
_TOTALS = (
    "server",
    "cluster_manager",
    "listener_manager",
    "control_plane",
    "load_reporter",
    "overload",
    "tcp",
    "udp",
    "cluster.zonewise",  # it tells why a proxy cannot connect to us
)
_OF_LISTENERS = (
    r"^http\.[^.]+\.(downstream_|rq_|no_)[^.]*$",
    r"^listener\..*\.downstream_[^.]*$",
    r"^listener\..*\.ssl\.(handshake|connection_error)$",
)
_OF_EACH_CLUSTER = (
    # Envoy reads this one itself: without it, health checks stay at their pace for unused clusters.
    "upstream_cx_total",
    "upstream_cx_active",
    "upstream_cx_connect_fail",
    "upstream_rq_total",
    "upstream_rq_5xx",
    "upstream_rq_retry",
    "upstream_rq_timeout",
    "membership_healthy",
    "membership_total",
    "ejections_active",
)


def stats_config(stats: Stats) -> dict[str, object]:
    """The bootstrap's field. Unasked, Envoy keeps over a hundred series for each cluster."""
    if stats == "all":
        return {}
    patterns = [
        *({"prefix": f"{name}."} for name in _TOTALS),
        *({"suffix": f".{name}"} for name in _OF_EACH_CLUSTER),
        *({"safe_regex": {"regex": pattern}} for pattern in _OF_LISTENERS),
    ]
    return {"stats_matcher": {"inclusion_list": {"patterns": patterns}}}


def stats_query(stats: Stats) -> str:
    """The query with which the status port asks the admin port for statistics."""
    shown = "|".join([*(rf"^{name}\." for name in _TOTALS), *_OF_LISTENERS])
    return f"?filter={quote(shown, safe='')}" if stats == "gateway" else ""
