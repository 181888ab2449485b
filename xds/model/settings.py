"""The operator's choices that bear on what is served."""

from msgspec import Struct

from xds.model.policy import AutoDrainMode, Mode


class Settings(Struct, frozen=True, kw_only=True):
    default_mode: Mode = Mode.PREFER_ZONE
    min_endpoints: int = 1
    gateway_classes: frozenset[str] = frozenset({"zonewise"})
    sub_zone_label: str = ""
    # Objects come from a cluster, whose authors are not all the operator.
    live_cluster: bool = False
    # The flags that may hide a Service from us, as typed, for messages about a missing one.
    service_filter: str = ""
    # In a live cluster: whether Backends are served, and those that point into the proxy's host.
    enable_backends: bool = False
    allow_local_backends: bool = False
    auto_drain: AutoDrainMode = AutoDrainMode.OBSERVE
