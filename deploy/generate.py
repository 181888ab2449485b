"""Writes the manifests that follow from the types: `uv run python deploy/generate.py`."""

from collections import defaultdict
from pathlib import Path

import msgspec
import yaml

from deploy.crd import definition
from xds.controller.provisioning.kinds import FLEET_KINDS, TOKEN_REVIEW
from xds.controller.proxy_remover import POD
from xds.kube.envoy_gateway import EnvoyProxy, ProxyPod
from xds.kube.failover_patch import PATCHED_KINDS, patch
from xds.kube.foreign import EnvoyPatchPolicy
from xds.kube.kinds import KINDS
from xds.kube.policy import GROUP
from xds.render.envoy_gateway import helm_values
from xds.status.objects import STATUS_KINDS

DIRECTORY = Path(__file__).parent
NAMESPACE = "zonewise-system"


def manifests() -> dict[str, str]:
    """The content of each file, by its path under deploy/."""
    files = {"rbac.yaml": _yaml(*_rbac()), "provisioning-rbac.yaml": _yaml(*_provisioning_rbac())}
    files["envoy-gateway-rbac.yaml"] = _yaml(*_envoy_gateway_rbac())
    files["envoy-gateway-values.yaml"] = _yaml(helm_values())
    for kind in KINDS:
        if kind.KIND.group == GROUP:
            files[f"crds/{kind.KIND.plural}.yaml"] = _yaml(definition(kind, kind in STATUS_KINDS))
    for kind in PATCHED_KINDS:
        operations = msgspec.to_builtins(patch(enumerate(sorted(kind.KIND.versions))))
        files[f"failover-patch/{kind.KIND.plural}.yaml"] = _yaml(operations)
    return files


def _rbac() -> list[object]:
    read, status = defaultdict(list), defaultdict(list)
    for kind in KINDS:
        read[kind.KIND.group].append(kind.KIND.plural)
    for kind in STATUS_KINDS:
        status[kind.KIND.group].append(f"{kind.KIND.plural}/status")
    crds = ("apiextensions.k8s.io", ["customresourcedefinitions"])
    patched = [f"{kind.KIND.plural}.{kind.KIND.group}" for kind in PATCHED_KINDS]
    leases = ("coordination.k8s.io", ["leases"])
    cluster_rules = [
        *(_rule(*resources, ["list", "watch"]) for resources in (*read.items(), crds)),
        _rule(*crds, ["get"]) | {"resourceNames": patched},
        *(_rule(*resources, ["patch"]) for resources in status.items()),
        _rule("events.k8s.io", ["events"], ["create"]),
    ]
    lease_rules = [
        _rule(*leases, ["create"]),
        _rule(*leases, ["get", "update"]) | {"resourceNames": ["zonewise"]},
    ]
    account = {"name": "zonewise", "namespace": NAMESPACE}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account},
        *_granted("ClusterRole", {"name": "zonewise"}, cluster_rules, account),
        *_granted("Role", account, lease_rules, account),
    ]


def _provisioning_rbac() -> list[object]:
    """What --provision needs beside the usual role."""
    made = defaultdict(list)
    for kind in dict.fromkeys(each.KIND for each in FLEET_KINDS):
        made[kind.group].append(kind.plural)
    verbs = ["get", "list", "watch", "create", "patch", "delete"]
    rules = [_rule(*resources, verbs) for resources in made.items()]
    rules.append(_rule(POD.group, [POD.plural], ["get", "delete"]))
    rules.append(_rule(TOKEN_REVIEW.group, [TOKEN_REVIEW.plural], ["create"]))
    account = {"name": "zonewise", "namespace": NAMESPACE}
    return _granted("ClusterRole", {"name": "zonewise-provisioning"}, rules, account)


def _envoy_gateway_rbac() -> list[object]:
    """What --envoy-gateway needs beside the usual role."""
    name, account = "zonewise-envoy-gateway", {"name": "zonewise", "namespace": NAMESPACE}
    group, read = EnvoyProxy.KIND.group, ["list", "watch"]
    rules = [
        _rule(group, [EnvoyProxy.KIND.plural], read),
        _rule(group, [EnvoyPatchPolicy.KIND.plural], ["create", "patch", "delete"]),
        _rule(TOKEN_REVIEW.group, [TOKEN_REVIEW.plural], ["create"]),
        _rule("rbac.authorization.k8s.io", ["clusterroles"], ["get"]) | {"resourceNames": [name]},
    ]
    pods = [_rule("", [ProxyPod.KIND.plural], read)]
    return [
        *_granted("ClusterRole", {"name": name}, rules, account),
        *_granted("Role", {"name": name, "namespace": "envoy-gateway-system"}, pods, account),
    ]


def _rule(group: str, resources: list[str], verbs: list[str]) -> dict[str, object]:
    return {"apiGroups": [group], "resources": sorted(resources), "verbs": verbs}


def _granted(
    kind: str, metadata: dict[str, str], rules: list[dict[str, object]], account: dict[str, str]
) -> list[object]:
    group = "rbac.authorization.k8s.io"
    role = {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata}
    binding = {
        "kind": f"{kind}Binding",
        "roleRef": {"apiGroup": group, "kind": kind, "name": metadata["name"]},
        "subjects": [{"kind": "ServiceAccount"} | account],
    }
    return [role | {"rules": rules}, role | binding]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if value.endswith("\n") else style)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _yaml(*documents: object) -> str:
    text = yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=100)
    return f"# Generated by deploy/generate.py. Do not edit.\n{text}"


if __name__ == "__main__":
    for name, content in manifests().items():
        (DIRECTORY / name).parent.mkdir(exist_ok=True)
        (DIRECTORY / name).write_text(content)
