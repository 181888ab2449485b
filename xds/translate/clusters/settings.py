"""Health checks, retries and load balancing, as LocalityPolicies set them."""

from collections.abc import Iterable
from typing import TypeVar

from xds.graph.view import View
from xds.kube.duration import seconds
from xds.kube.policy import ActiveCheck, LocalityPolicySpec
from xds.kube.route import is_l4
from xds.model.backend import BackendName
from xds.model.cluster import (
    Balancer,
    CheckType,
    CircuitBreakers,
    ClusterSettings,
    Ejection,
    HashKey,
    Probe,
    RetryPolicy,
)
from xds.model.ref import Ref
from xds.translate.backends.affinity import load_balancer
from xds.translate.backends.describe import describe
from xds.translate.clusters.l4 import l4_settings
from xds.translate.policies.locality import policies_on
from xds.translate.precedence import first_set

Default = TypeVar("Default")

MIN_CHECK_INTERVAL = 0.1
# Envoy takes no cluster update, for any route, while a new cluster awaits its first checks.
MAX_CHECK_TIMEOUT = 10.0

# Calls share an HTTP/2 connection, so one that goes silent fails them all with no error for a
# passive check to count. These find it within 10 s. Pods are many, and each proxy checks them all,
# so they are checked as seldom as that allows.
_HTTP2_PODS = Probe(CheckType.HTTP2, interval=7.0, timeout=1.25)
_HTTP2_LISTED = Probe(CheckType.HTTP2, interval=2.0, timeout=3.0)

# The policies on a route, on a backend and on a Gateway, the strongest first.
Specs = list[LocalityPolicySpec]


def specs_on(view: View, *targets: Ref | None) -> Specs:
    return [policy.spec for target in targets for policy in policies_on(view, target)]


def cluster_settings(
    view: View, name: BackendName, route: Ref | None, gateway: Ref | None, http2: bool = False
) -> ClusterSettings:
    specs = specs_on(view, route, name.ref, gateway)
    active = first_set((spec.health_check.active for spec in specs), None)
    if view.derive(describe, name).listed:  # endpoints with no readiness are always checked
        unasked: Probe | None = _HTTP2_LISTED if http2 else Probe()
    else:
        unasked = _HTTP2_PODS if http2 else None
    settings = ClusterSettings(
        connect_timeout=_time((spec.connect_timeout for spec in specs), None),
        balancer=Balancer(load_balancer(view, name, route, gateway)[0].type),
        ejection=_ejection(specs),
        probe=_probe(active) if active else unasked,
        idle_timeout=_time((spec.idle_timeout for spec in specs), None),
        circuit_breakers=circuit_breakers(specs),
    )
    if route and is_l4(route):
        return l4_settings(
            settings, route, specs_on(view, route, name.ref), specs_on(view, gateway)
        )
    return settings


def retry_of(view: View, name: BackendName, route: Ref | None, gateway: Ref | None) -> RetryPolicy:
    said, default = [spec.retry for spec in specs_on(view, route, name.ref, gateway)], RetryPolicy()
    return RetryPolicy(
        attempts=first_set((x.attempts for x in said), default.attempts),
        backoff=_time((x.backoff for x in said), default.backoff),
        per_try_timeout=_time((x.per_try_timeout for x in said), None),
        # Every route retries the reset of an idempotent request.
        also_on=tuple(
            on for on in first_set((x.also_on for x in said), ()) if on != "IdempotentReset"
        ),
    )


def retry_limit(view: View, name: BackendName, route: Ref | None, gateway: Ref) -> int | None:
    """None if there may be more: no policy counts them, and none repeats a processed request."""
    said = [spec.retry.attempts for spec in specs_on(view, route, name.ref, gateway)]
    retry = retry_of(view, name, route, gateway)
    # The wait between a callout's tries doubles with no ceiling, so it cannot afford more.
    costly = retry.also_on or (route and route.kind == "CalloutPolicy")
    return first_set(said, retry.attempts if costly else None)


def circuit_breakers(specs: Specs) -> CircuitBreakers:
    said, default = [spec.circuit_breakers for spec in specs], CircuitBreakers()
    return CircuitBreakers(
        first_set((x.max_connections for x in said), default.max_connections),
        first_set((x.max_pending_requests for x in said), default.max_pending_requests),
        first_set((x.max_requests for x in said), default.max_requests),
        first_set((x.max_retries for x in said), default.max_retries),
    )


def hash_key_of(view: View, name: BackendName, route: Ref | None, gateway: Ref | None) -> HashKey:
    chosen, _ = load_balancer(view, name, route, gateway)
    return HashKey((chosen.header or "").strip().lower(), (chosen.cookie or "").strip())


def shares_with_backups(view: View, name: BackendName, route: Ref | None, gateway: Ref) -> bool:
    """Whether a primary can have its first backups in its own priority."""
    specs = specs_on(view, route, name.ref, gateway)
    below = first_set((spec.failover.below_ready_percent for spec in specs), 0)
    return below > 0 or _time((spec.ramp_up for spec in specs), None) is not None


def _ejection(specs: Specs) -> Ejection:
    said, default = [spec.health_check.passive for spec in specs], Ejection()
    time = _time((x.ejection_time for x in said), default.time)
    return Ejection(
        failures=first_set((x.consecutive_failures for x in said), default.failures),
        server_errors=first_set((x.consecutive_server_errors for x in said), default.server_errors),
        time=time,
        max_time=max(time, _time((x.max_ejection_time for x in said), default.max_time)),
        max_percent=first_set((x.max_ejection_percent for x in said), default.max_percent),
    )


def _probe(check: ActiveCheck) -> Probe | None:
    if check.type == "Disabled":
        return None
    default = Probe()
    return Probe(
        type=CheckType(check.type),
        # A pattern's $ lets a final newline through, and Envoy would reject the cluster for it.
        host=(check.host or "").strip(),
        path=(check.path or default.path).strip(),
        statuses=check.expected_statuses or (),
        service=(check.service or "").strip(),
        interval=max(MIN_CHECK_INTERVAL, _time([check.interval], default.interval)),
        timeout=min(MAX_CHECK_TIMEOUT, _time([check.timeout], default.timeout)),
        unhealthy_threshold=check.unhealthy_threshold or default.unhealthy_threshold,
        healthy_threshold=check.healthy_threshold or default.healthy_threshold,
    )


def _time(said: Iterable[str | None], default: Default) -> float | Default:
    """The first duration that is set, in seconds. Zero, which Envoy refuses, means the default."""
    return seconds(first_set(said, "0s")) or default
