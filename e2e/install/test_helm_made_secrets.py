"""An earlier chart made the certificates itself. The changelog's step keeps them."""

import re
import shlex
import shutil

from e2e.api import ROOT
from e2e.install.helm import CHART, NAMESPACE, helm
from e2e.manifests import as_yaml, manifest, path

VALUES = {"replicas": 0, "gatewayClass": {"create": False}}


def test_a_secret_that_helm_made_outlives_the_upgrade(plane, tmp_path):
    api, name = plane.api, "earlier-zonewise-ca"
    earlier = shutil.copytree(CHART, tmp_path / "chart")
    secret = manifest("Secret", name, NAMESPACE, {"app.kubernetes.io/name": "zonewise"})
    (earlier / "templates/secret.yaml").write_text(as_yaml(secret))
    helm(api.kubeconfig, "install", "earlier", earlier, values=VALUES)
    made = api.get(path("Secret", name, NAMESPACE))["metadata"]["uid"]
    try:
        step = re.search("`kubectl (annotate secrets[^`]*)`", (ROOT / "CHANGELOG.md").read_text())
        api.kubectl(*shlex.split(step[1]))
        helm(api.kubeconfig, "upgrade", "earlier", CHART, "--reset-then-reuse-values")
        assert api.get(path("Secret", name, NAMESPACE))["metadata"]["uid"] == made
    finally:
        helm(api.kubeconfig, "uninstall", "earlier")
        api.delete(path("Secret", name, NAMESPACE))
