"""CalloutPolicies: which applies to a Gateway or a route, and the upstream of each service."""

from collections.abc import Iterator

from msgspec import structs
from msgspec.json import encode

from xds.graph.view import View
from xds.kube import callout as kube
from xds.kube.callout import CalloutPolicy
from xds.kube.duration import seconds
from xds.kube.policy import GROUP
from xds.kube.route import BackendRef
from xds.model.backend import BackendName
from xds.model.callout import (
    MAX_AUTHORIZERS,
    Authorization,
    Callouts,
    Destination,
    Extent,
    Processing,
    Purpose,
    Tracing,
)
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.model.resource import version_of
from xds.model.upstream import Backup, Upstream
from xds.translate.backends.services import backup_tiers, tiers_of
from xds.translate.backends.tls import Verdict
from xds.translate.clusters.callout_entry import CALLOUT_PREFIX
from xds.translate.clusters.layout import authority_of, forwarding
from xds.translate.conditions import ACCEPTED, RESOLVED_REFS, field_problem
from xds.translate.gateway.attachment import hosts_on
from xds.translate.policies.callout_precedence import (
    applied_callouts,
    callout_targets,
    sections,
)
from xds.translate.routes.backend_refs import Resolver

_KINDS = {kind.lower(): kind for kind in ("Gateway", "HTTPRoute", "GRPCRoute")}
_AUTHORIZATION_TIMEOUT = 5.0


def callouts_of(view: View, target: Ref, gateway: Ref) -> Callouts:
    """The services that Envoy calls for `target`, which is that Gateway or one of its routes."""
    found = Callouts()
    for purpose, policy in view.derive(applied_callouts, target):
        upstream = _upstream(view, target, purpose, policy)
        first = tiers_of(view, upstream)[0][0]
        to = Destination(forwarding(view, upstream, gateway), authority_of(view, first))
        match sections(policy)[purpose]:
            case kube.Authorization() as said:
                # A target that has more is closed.
                asked = (*found.authorizations, _authorization(said, to))[:MAX_AUTHORIZERS]
                found = structs.replace(found, authorizations=asked)
            case kube.Processing(request=request, response=response, fail_open=fail_open):
                processing = Processing(to, Extent(request), Extent(response), fail_open)
                found = structs.replace(found, processing=processing)
            case kube.AccessLog():
                found = structs.replace(found, access_log=to)
            case kube.Tracing(sampling_percent=percent):
                found = structs.replace(found, tracing=Tracing(to, percent))
    return found


def callout_upstreams(view: View, gateway: Ref) -> frozenset[str]:
    targets = {t for policy in view.all(CalloutPolicy) for t in callout_targets(policy)}
    return frozenset(
        _name(target, purpose, policy)
        for target in targets
        if _belongs(view, target, gateway)
        for purpose, policy in view.derive(applied_callouts, target)
    )


def find_callout_upstream(view: View, gateway: Ref, name: str) -> Upstream | None:
    match name.split("/"):
        case [prefix, kind, namespace, target_name, _] if (
            prefix == CALLOUT_PREFIX and kind in _KINDS
        ):
            target = Ref(_KINDS[kind], namespace, target_name)
            for purpose, policy in view.derive(applied_callouts, target):
                if name == _name(target, purpose, policy) and _belongs(view, target, gateway):
                    return _upstream(view, target, purpose, policy)
    return None


def callout_faults(view: View, policy: CalloutPolicy) -> Iterator[Problem]:
    if policy.spec.is_empty:
        yield field_problem("spec", kube.EMPTY, ACCEPTED, "Invalid")
        return
    if policy.spec.authorization and not policy.spec.authorization.backend_refs:
        return  # it stands in for a damaged one, whose source reports the damage
    for purpose in sections(policy):
        yield from _resolve(view, policy, purpose)[1]
        for target in callout_targets(policy):
            winner = dict(view.derive(applied_callouts, target)).get(purpose)
            if winner is None:
                message = f"applies to Gateways only, not to {target}"
                yield field_problem(f"spec.{purpose}", message, ACCEPTED, "Invalid")
            elif winner.key != policy.key and purpose is not Purpose.AUTHORIZATION:
                message = f"{winner.ref} is older or first by name, and sets it for {target}"
                yield field_problem(f"spec.{purpose}", message, ACCEPTED, "Conflicted")


def callout_verdict(view: View, policy: CalloutPolicy) -> Verdict:
    verdict = Verdict(resolved_message="Every backendRef is valid")
    for fault in reversed(list(callout_faults(view, policy))):
        if fault.condition == ACCEPTED:
            verdict = structs.replace(verdict, accepted=fault.reason, accepted_message=str(fault))
        elif fault.condition == RESOLVED_REFS:
            verdict = structs.replace(verdict, resolved=fault.reason, resolved_message=str(fault))
    return verdict


def _belongs(view: View, target: Ref, gateway: Ref) -> bool:
    if target.kind == "Gateway":
        return target == gateway
    return target.kind in _KINDS.values() and bool(view.derive(hosts_on, target, gateway))


def _name(target: Ref, purpose: Purpose, policy: CalloutPolicy) -> str:
    """The name of a callout's upstream.

    Listeners name those of access logs and traces, so no edit of a policy changes these. An
    authorizer's changes with what routes say of it: its protocol, its path and its host. Envoy gets
    clusters before routes, and would otherwise ask the new service in the old way meanwhile.
    """
    name = f"{CALLOUT_PREFIX}/{target.kind.lower()}/{target.path}/{purpose}"
    said = sections(policy)[purpose]
    if not isinstance(said, kube.Authorization):
        return name
    primary = next((ref for ref in said.backend_refs if not ref.failover), None)
    service = primary and (primary.kind, primary.namespace, primary.name, primary.port)
    path = said.http and (said.http.path_prefix or "")
    return f"{name}-{version_of(encode((policy.metadata.name, service, path)))[:8]}"


def _upstream(view: View, target: Ref, purpose: Purpose, policy: CalloutPolicy) -> Upstream:
    return structs.replace(_resolve(view, policy, purpose)[0], name=_name(target, purpose, policy))


def _resolve(view: View, policy: CalloutPolicy, purpose: Purpose) -> tuple[Upstream, list[Problem]]:
    """A callout's upstream and its problems. With no valid reference every call to it fails."""
    section = sections(policy)[purpose]
    grpc = not (isinstance(section, kube.Authorization) and section.http is not None)
    refs = [BackendRef(**structs.asdict(ref)) for ref in section.backend_refs]
    resolver = Resolver(view, GROUP, policy.ref, grpc=grpc)
    primaries = resolver.primaries(f"spec.{purpose}.backendRefs", refs)
    # Our own schema cannot drop a backup's flag, so its weight needs no warning.
    faults = [f for f in resolver.faults if f.condition or not f.field.endswith(".weight")]
    valid = [(primary.upstream, primary.weight) for primary in primaries if primary.upstream]
    if len(valid) == 1:
        return valid[0][0], faults
    # Envoy calls one cluster, so several primaries share a tier behind one that stands for none.
    first = tuple(Backup(upstream.primary, weight) for upstream, weight in valid)
    # Either way there is one tier of backups: the list's, or those of the primaries' policies.
    backups = {
        backup.name: backup
        for upstream, _ in valid
        for tier in backup_tiers(view, upstream)[0]
        for backup in tier
    }
    tiers = tuple(tier for tier in (first, tuple(backups.values())) if tier)
    return Upstream("", BackendName(policy.ref, 0), tiers, policy.ref, grpc), faults


def _authorization(said: kube.Authorization, to: Destination) -> Authorization:
    timeout = seconds(said.timeout or "0s") or _AUTHORIZATION_TIMEOUT
    if said.http is None:
        return Authorization(to, timeout)
    prefix = (said.http.path_prefix or "").strip().rstrip("/")
    headers = tuple(name.strip().lower() for name in said.http.headers_to_backend)
    return Authorization(to, timeout, by_http=True, path_prefix=prefix, headers_to_backend=headers)
