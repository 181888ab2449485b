"""What is wrong with Backends, and with the policies that say how to reach a backend."""

from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.backend import Backend, EnvoyGatewayBackend
from xds.kube.backend_tls import BackendTLSPolicy
from xds.kube.callout import CalloutPolicy
from xds.kube.duration import seconds
from xds.kube.policy import LocalityPolicy
from xds.kube.route import ROUTE_TYPES
from xds.kube.spelling import quoted
from xds.model.backend import BackendName
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.status.targets import exists
from xds.translate.backends.describe import Unresolved
from xds.translate.backends.endpoints import SERVICE_KINDS, get_service
from xds.translate.backends.listed import backend_object, listing
from xds.translate.backends.services import resolve_backup
from xds.translate.backends.tls import Verdict, inline_tls, lacks_tls, tls_targets, tls_verdict
from xds.translate.clusters.callouts import callout_faults
from xds.translate.clusters.settings import MAX_CHECK_TIMEOUT, MIN_CHECK_INTERVAL
from xds.translate.policies.callout_precedence import callout_targets
from xds.translate.policies.targets import locality_targets


def backend_problems(view: View) -> list[Problem]:
    found: list[Problem] = []
    backends: list[Backend | EnvoyGatewayBackend] = [
        *view.all(Backend),
        *view.all(EnvoyGatewayBackend),
    ]
    for backend in backends:
        found += _of_backend(view, backend)
    for policy in view.all(LocalityPolicy):
        found += _missing_targets(view, policy.ref, locality_targets(policy))
        found += _of_own_backups(view, policy)
        found += _unread_settings(policy)
        found += _clamped_settings(policy)
    for tls in view.all(BackendTLSPolicy):
        found += _of_verdict(tls.ref, "spec.validation", tls_verdict(view, tls))
        found += _missing_targets(view, tls.ref, tls_targets(tls))
        if tls.spec.options:
            cause = f"no option is supported, so {quoted(min(tls.spec.options))} has no effect"
            found.append(Problem(cause, tls.ref, "spec.options", severity=Severity.WARNING))
    for callout in view.all(CalloutPolicy):
        found += [fault.about(callout.ref) for fault in callout_faults(view, callout)]
        found += _missing_targets(view, callout.ref, callout_targets(callout))
    return list(dict.fromkeys(found))


def _of_backend(view: View, backend: Backend | EnvoyGatewayBackend) -> Iterator[Problem]:
    foreign = isinstance(backend, EnvoyGatewayBackend)
    if foreign and view.settings.live_cluster and not view.settings.enable_backends:
        return  # it is another controller's, until a route of ours names it
    listed = view.derive(listing, BackendName(backend.ref, 0))
    for problem in listed.refusals if listed else ():
        yield problem.about(backend.ref)
    if isinstance(backend, EnvoyGatewayBackend) and (tls := inline_tls(view, backend)):
        yield from _of_verdict(backend.ref, "spec.tls", tls[1])


def _of_verdict(subject: Ref, field: str, verdict: Verdict) -> Iterator[Problem]:
    if verdict.accepted in ("Conflicted", "TargetNotFound"):
        yield Problem(verdict.accepted_message, subject, "spec.targetRefs")
    elif verdict.accepted == "Invalid":
        yield Problem(f"{verdict.accepted_message}; no connection is made", subject, field)
    if verdict.resolved != "ResolvedRefs":
        cause = f"{verdict.resolved_message}; no connection is made"
        yield Problem(cause, subject, f"{field}.caCertificateRefs")


def _missing_targets(view: View, subject: Ref, targets: list[Ref]) -> Iterator[Problem]:
    for index, target in enumerate(targets):
        if not exists(view, target):
            cause = f"{target} does not exist, so the policy does nothing for it"
            yield Problem(cause, subject, f"spec.targetRefs[{index}]", severity=Severity.WARNING)


def _of_own_backups(view: View, policy: LocalityPolicy) -> Iterator[Problem]:
    backups = policy.spec.failover.backend_refs or ()
    targets = locality_targets(policy)
    if backups and all(t.kind in ("Gateway", *ROUTE_TYPES) for t in targets):
        cause = "is read only on a Service or a Backend; a route marks backups in its backendRefs"
        yield Problem(cause, policy.ref, "spec.failover.backendRefs", severity=Severity.WARNING)
    for primary in (name for target in targets if backups for name in _ports(view, target)):
        for index, backup in enumerate(backups):
            found = resolve_backup(view, policy.ref, backup, primary)
            field = f"spec.failover.backendRefs[{index}]"
            if isinstance(found, Unresolved):
                cause = f"{found.message}, so it is left out as a backup of {primary}"
                yield Problem(cause, policy.ref, field)
            elif cause := view.derive(lacks_tls, found):
                cause += "; no HTTP or gRPC route sends it a request"
                yield Problem(cause, policy.ref, field, severity=Severity.WARNING)


def _ports(view: View, target: Ref) -> list[BackendName]:
    if target.kind not in SERVICE_KINDS:
        return [BackendName(target, 0)] if backend_object(view, target) else []
    service = get_service(view, target)
    ports = service.spec.ports if service else ()
    return [
        BackendName(target, port.port, port.protocol) for port in ports if port.protocol == "TCP"
    ] or [BackendName(target, port.port, port.protocol) for port in ports if port.protocol == "UDP"]


def _unread_settings(policy: LocalityPolicy) -> Iterator[Problem]:
    """Warns of a policy's fields that belong to another `type` than the one chosen."""
    check, balancer = policy.spec.health_check.active, policy.spec.load_balancer
    unread: list[tuple[str, object, str]] = []
    if check and check.type != "HTTP":
        unread.append(("healthCheck.active.path", check.path, "HTTP"))
        unread.append(("healthCheck.active.expectedStatuses", check.expected_statuses, "HTTP"))
    if check and check.type != "GRPC":
        unread.append(("healthCheck.active.service", check.service, "GRPC"))
    if balancer and balancer.type != "ConsistentHash":
        unread.append(("loadBalancer.header", balancer.header, "ConsistentHash"))
        unread.append(("loadBalancer.cookie", balancer.cookie, "ConsistentHash"))
    for field, value, needs in unread:
        if value:
            cause = f"is read only with type {needs}"
            yield Problem(cause, policy.ref, f"spec.{field}", severity=Severity.WARNING)


def _clamped_settings(policy: LocalityPolicy) -> Iterator[Problem]:
    check, field = policy.spec.health_check.active, "spec.healthCheck.active"
    if check and 0 < seconds(check.interval or "") < MIN_CHECK_INTERVAL:
        cause = f"is under the limit, so {MIN_CHECK_INTERVAL * 1000:g}ms is used"
        yield Problem(cause, policy.ref, f"{field}.interval", severity=Severity.WARNING)
    if check and seconds(check.timeout or "") > MAX_CHECK_TIMEOUT:
        cause = f"is over the limit, so {MAX_CHECK_TIMEOUT:g}s is used"
        yield Problem(cause, policy.ref, f"{field}.timeout", severity=Severity.WARNING)
