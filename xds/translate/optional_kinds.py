"""The kinds that are served from a cluster only when the operator asks.

A cluster may hold such objects, written by any tenant, from before zonewise read them. Serving
them unasked would open ports and move traffic on an upgrade.
"""

from xds.kube.route import L4_KINDS
from xds.model.settings import Settings

OPTIONAL_KINDS = (*L4_KINDS, "ListenerSet", "ServiceImport")


def is_enabled(settings: Settings, kind: str) -> bool:
    return kind not in OPTIONAL_KINDS or not settings.live_cluster or kind in settings.enabled_kinds


def how_to_enable(kind: str) -> str:
    return f"{kind}s are off in a cluster; see --enable-kind"
