"""Runs Helm against one cluster."""

import json
import subprocess
from pathlib import Path

from e2e.api import ROOT, TOOLS, eventually

CHART = ROOT / "deploy/helm/zonewise"
NAMESPACE = "zonewise-system"


class HelmError(Exception):
    pass


def helm(kubeconfig, *arguments, values=None):
    env = {"HOME": str(Path(kubeconfig).parent)}  # where its caches and settings go
    command = [TOOLS / "bin/helm", "--kubeconfig", kubeconfig, "--namespace", NAMESPACE, *arguments]
    text = ""
    if values is not None:
        command.append("--values=-")
        text = json.dumps({"image": {"repository": "zonewise"}} | values)
    done = subprocess.run(command, input=text, env=env, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise HelmError(done.stdout + done.stderr)
    return done.stdout


def install(api, values):
    """Installs or upgrades the release `zonewise`, and does not wait for its pods."""
    arguments = ("upgrade", "--install", "--create-namespace", "zonewise", CHART)
    helm(api.kubeconfig, *arguments, values=values)


def uninstall(api):
    """Returns once its pods are gone, and the Secrets that they made."""
    helm(api.kubeconfig, "uninstall", "zonewise", "--ignore-not-found")
    ours = (f"--namespace={NAMESPACE}", "--selector=app.kubernetes.io/name=zonewise")
    api.kubectl("delete", "pods,secrets", *ours)


def await_rollout(api, namespace, name, failures=()):
    """`failures` is a list to which the nodes add a pod that cannot run."""

    def rolled_out():
        assert not failures, "\n".join(failures)
        deployment = api.get(f"/apis/apps/v1/namespaces/{namespace}/deployments/{name}")
        status = deployment["status"]
        counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
        is_current = status.get("observedGeneration") == deployment["metadata"]["generation"]
        return is_current and counts == {deployment["spec"]["replicas"]}

    eventually(rolled_out, f"the rollout of {namespace}/{name}", timeout=300)
