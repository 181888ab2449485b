"""Why a Service that has opted in does not get our endpoints on a Gateway of Envoy Gateway."""

import re
from collections.abc import Iterator

from xds.graph.view import View
from xds.kube.policy import LocalityPolicy
from xds.kube.spelling import quoted
from xds.model.envoy_gateway import OPT_IN_LABEL
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.model.status import Condition
from xds.translate.conditions import condition
from xds.translate.envoy_gateway.gateways import their_gateways
from xds.translate.envoy_gateway.patches import LABELLED, opted_in, policy_ref, takeover, verdict_on

_LONGEST_QUOTE = 500


def envoy_gateway_problems(view: View) -> tuple[Problem, ...]:
    if not view.settings.envoy_gateway:
        return ()
    found = [
        Problem(cause, service, severity=Severity.WARNING)
        for gateway in view.derive(their_gateways)
        for service in view.derive(opted_in)
        for cause in view.derive(_shortfalls, gateway, service)
    ]
    for each in view.find(LABELLED, OPT_IN_LABEL):
        if (value := each.metadata.labels[OPT_IN_LABEL]) != "enabled":
            cause = f"{quoted(value)} has no effect; only `enabled` opts the Service in"
            field = f"metadata.labels.{OPT_IN_LABEL}"
            found.append(Problem(cause, each.ref, field, severity=Severity.WARNING))
    return tuple(found)


def programmed_on(view: View, policy: LocalityPolicy, service: Ref) -> dict[Ref, Condition]:
    """The condition Programmed, for each Gateway of Envoy Gateway that routes to the Service."""
    found = {}
    for gateway in view.derive(their_gateways) if service.kind == "Service" else ():
        if causes := view.derive(_shortfalls, gateway, service):
            holds, reason, message = False, "LeftAlone", "; ".join(causes)
        elif not view.derive(takeover, gateway, service).clusters:
            continue
        elif view.derive(verdict_on, policy_ref(gateway, service)):
            holds, reason, message = True, "Programmed", "Envoy Gateway has applied the patch"
        else:
            holds, reason, message = False, "Pending", "Envoy Gateway has yet to apply the patch"
        found[gateway] = condition(policy, "Programmed", holds, reason, message)
    return found


def _shortfalls(view: View, gateway: Ref, service: Ref) -> tuple[str, ...]:
    taken = view.derive(takeover, gateway, service)
    return (*taken.obstacles, *(_refusals(view, gateway, service) if taken.clusters else ()))


def _refusals(view: View, gateway: Ref, service: Ref) -> Iterator[str]:
    whole, own = policy_ref(gateway), policy_ref(gateway, service)
    for policy in (whole, own):
        verdict = view.derive(verdict_on, policy)
        if verdict is None or verdict.status == "True":
            continue
        message = re.sub(r"\{.*\}", "...", verdict.message)  # it may quote a whole cluster
        said = f"Envoy Gateway says of {policy}: {message[:_LONGEST_QUOTE]}"
        if verdict.type == "Accepted":
            yield f"{gateway} keeps its own endpoints. {said}"
        elif policy == whole:
            yield f"{gateway} does not time requests, so a slow pod goes unnoticed. {said}"
        elif verdict.reason == "ResourceNotFound":
            yield f"{gateway} has no such cluster: no pod is ready, or mergeBackends is off. {said}"
        else:
            yield f"a cluster of {gateway} is not of the shape that we know. {said}"
