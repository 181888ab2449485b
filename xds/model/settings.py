"""The operator's choices that bear on what is served."""

from msgspec import Struct

from xds.model.policy import AutoDrainMode, Mode

ROOT_NAMESPACES = frozenset({"istio-system", "kgateway-system"})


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
    enabled_kinds: frozenset[str] | None = None  # the optional kinds to serve; None for all
    # Pairs of CLUSTER/ZONE and our name for that zone, or of CLUSTER and "" if all names agree.
    same_zones: tuple[tuple[str, str], ...] = ()
    auto_drain: AutoDrainMode = AutoDrainMode.ENABLED
    # Where a policy of Istio or kgateway applies to every namespace.
    root_namespaces: frozenset[str] = ROOT_NAMESPACES
    envoy_gateway: str = ""  # its namespace, if its proxies may take endpoints from us
    provision: bool = False  # we run the proxies of Gateways
