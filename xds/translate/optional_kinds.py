"""The kinds that an operator can keep a cluster's tenants from using, with `--enable-kind`."""

from xds.kube.route import L4_KINDS
from xds.model.settings import Settings

OPTIONAL_KINDS = (*L4_KINDS, "ListenerSet", "ServiceImport")


def is_enabled(settings: Settings, kind: str) -> bool:
    enabled = settings.enabled_kinds if settings.live_cluster else None
    return kind not in OPTIONAL_KINDS or enabled is None or kind in enabled


def how_to_enable(kind: str) -> str:
    return f"{kind}s are off, since --enable-kind leaves them out"
