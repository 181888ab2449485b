"""The commands and manifests that put a remedy into effect."""

import json
import shlex
from collections.abc import Mapping

import yaml

from xds.graph.view import View
from xds.kube.core import ZONE_LABEL, Service
from xds.model.policy import Mode
from xds.model.ref import Ref
from xds.plan.kube_proxy import same_zone_value
from xds.plan.model import Action, Remedy
from xds.plan.policies import policy_for, rival_of
from xds.translate.policies.locality import TOPOLOGY_ANNOTATIONS

# On the pods of a zone's own Deployment, which must not select those of the other zones.
_ZONE_OF_POD = "zonewise.dev/zone"


def to_apply(view: View, service: Ref, remedy: Remedy) -> str | None:
    """The patch of the Service, or the LocalityPolicy."""
    if remedy.action is Action.NOTHING:
        return None
    if remedy.action is Action.BALANCED:
        if rival := rival_of(view, service):
            there = rival.spec.mode == "Balanced"
            return _comment(f"{rival.ref} {'sets it already' if there else 'needs mode: Balanced'}")
        manifest = policy_for(view, service, Mode.BALANCED)
        flat = yaml.safe_dump(
            manifest, explicit_start=True, sort_keys=False, default_flow_style=None
        )
        return flat.rstrip()

    patch: dict[str, object] = {"spec": {"trafficDistribution": view.derive(same_zone_value)}}
    declared = view.get(Service, service.namespace, service.name)
    annotations = declared.metadata.annotations if declared else {}
    # Either annotation would win over the field.
    if stale := [name for name in TOPOLOGY_ANNOTATIONS if name in annotations]:
        patch["metadata"] = {"annotations": dict.fromkeys(stale)}
    command = _kubectl(service, "patch", f"service/{service.name}", "-p", _json(patch))
    if remedy.pods is None:
        return command
    # Behind a comment sign, since on today's pods it would overload some.
    wanted = ", ".join(f"{zone} {count}" for zone, count in remedy.pods.items())
    if remedy.spread_evenly:
        wanted = "spread evenly"
    return f"{_comment(f'Once its pods are {wanted}:')}\n{_comment(command)}"


def to_place_pods(service: Ref, remedy: Remedy) -> str | None:
    """Commands that give a Service's pods a layout. The Deployment is taken to have its name."""
    if remedy.pods is None:
        return None
    deployment = f"deployment/{service.name}"
    if remedy.spread_evenly:
        patch = _json(_spread(sum(remedy.pods.values())))
        return "\n".join(
            [
                _comment(f"Spread the pods of {service.path} evenly over the zones:"),
                _kubectl(service, "patch", deployment, "-p", patch),
            ]
        )
    return "\n".join(
        [
            _comment(f"Give {service.path} a copy of its Deployment in each zone:"),
            *(_copy_into(service, zone, count) for zone, count in remedy.pods.items()),
            _comment("Once the copies are ready:"),
            _comment(_kubectl(service, "scale", deployment, "--replicas=0")),
        ]
    )


def _spread(replicas: int) -> Mapping[str, object]:
    constraint = {
        "maxSkew": 1,
        "topologyKey": ZONE_LABEL,
        "whenUnsatisfiable": "DoNotSchedule",
        # A lost zone's Nodes are tainted. If they counted, its pods could not be replaced.
        "nodeTaintsPolicy": "Honor",
        # Counts the pods of one revision, so that the old ones do not skew a rollout.
        "labelSelector": {},
        "matchLabelKeys": ["pod-template-hash"],
    }
    template = {"spec": {"topologySpreadConstraints": [constraint]}}
    return {"spec": {"replicas": replicas, "template": template}}


def _copy_into(service: Ref, zone: str, replicas: int) -> str:
    label = {_ZONE_OF_POD: zone}
    name = f"{service.name}-{zone.lower().replace('_', '-')}"
    patch = {
        "metadata": {"name": name, "annotations": None, "ownerReferences": None},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": label},
            "template": {
                "metadata": {"labels": label},
                "spec": {"nodeSelector": {ZONE_LABEL: zone}},
            },
        },
    }
    read = _kubectl(service, "get", f"deployment/{service.name}", "-o", "json")
    change = shlex.join(
        ["kubectl", "patch", "--local", "-f", "-", "-o", "json", "-p", _json(patch)]
    )
    return f"{read} | {change} | kubectl create -f -"


def _kubectl(service: Ref, *words: str) -> str:
    return shlex.join(["kubectl", "-n", service.namespace, *words])


def _json(patch: Mapping[str, object]) -> str:
    return json.dumps(patch, separators=(",", ":"))


def _comment(words: str) -> str:
    """A shell comment on one line, whatever a name in it holds."""
    return "# " + " ".join(words.split())
