"""From the last release, with its chart, image and values, to this one."""

import subprocess
from pathlib import Path

from e2e.api import ROOT
from e2e.docker import IMAGE, REPOSITORY, build_image
from e2e.install.helm import CHART, NAMESPACE, await_rollout, helm, uninstall
from e2e.kind.nodes import NODE_LABEL
from e2e.kind.pods import await_programmed, losing_no_request, names, pods, slowly
from e2e.manifests import path

RELEASED = "5c2e1c6"
HERE = "upgraded"
NODE = "b1"  # the one that is given the released image
PLACED = {"nodeSelector": {NODE_LABEL: NODE}}
FLEET = {"gateway": "edge", "namespace": HERE, "serviceType": "ClusterIP", "replicas": 1}
VALUES = PLACED | {
    "image": {"repository": REPOSITORY, "tag": RELEASED},
    "fleets": [FLEET | PLACED | {"concurrency": 1, "drainSeconds": 5}],
    "tls": {"clients": [{"secret": "own", "identities": ["all-namespaces.zonewise.internal"]}]},
}


def test_an_upgrade_loses_no_request_and_starts_and_stops_nothing(kind, tmp_path):
    api = kind.api

    def inventory():
        secrets = api.get("/api/v1/secrets?fieldSelector=type=kubernetes.io/tls")["items"]
        made = api.kubectl("get", "deployments,daemonsets,services", "-A", "-o", "name")
        return made, {each["metadata"]["name"]: each["data"] for each in secrets}

    def may_make_workloads():
        return "provisioning" in api.kubectl("get", "clusterrolebindings", "-o", "name")

    def leader():
        lease = api.get(path("Lease", "zonewise", NAMESPACE))
        return lease["spec"].get("holderIdentity", "").partition("_")[0]

    def upgrade(*settings):
        old = names(pods(api, NAMESPACE, ""))
        helm(api.kubeconfig, "upgrade", "zonewise", CHART, "--reset-then-reuse-values", *settings)
        await_rollout(api, HERE, "envoy-edge")
        slowly(lambda: not old & names(pods(api, NAMESPACE, "")), "the old replicas to go")

    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive, check=True)
    build_image(f"{REPOSITORY}:{RELEASED}", tmp_path)
    kind.load(f"{REPOSITORY}:{RELEASED}", NODE)
    uninstall(api)
    api.kubectl("create", "namespace", HERE)
    backend = f"--from-file={ROOT / 'deploy/compose/backend.yaml'}"
    api.kubectl("create", "configmap", "backend", f"--namespace={HERE}", backend)
    shop = (Path(__file__).parents[1] / "install/shop.yaml").read_text()
    api.apply(shop.replace("namespace: shop", f"namespace: {HERE}"))
    chart = tmp_path / CHART.relative_to(ROOT)
    helm(api.kubeconfig, "install", "--create-namespace", "zonewise", chart, values=VALUES)
    for deployment in ((NAMESPACE, "zonewise"), (HERE, "web"), (HERE, "envoy-edge")):
        await_rollout(api, *deployment)
    before, since = inventory(), await_programmed(api, HERE, "edge")["lastTransitionTime"]

    with losing_no_request(api, HERE, f"http://envoy-edge.{HERE}.svc"):
        api.install_crds(ROOT / "deploy/crds")
        upgrade(f"--set=image.tag={IMAGE.rpartition(':')[2]}")
        assert (inventory(), may_make_workloads()) == (before, False)
        upgrade("--set=provisioning.enabled=true")
        slowly(lambda: leader() in names(pods(api, NAMESPACE, "")), "a new replica to lead")
        slowly(lambda: len(pods(api, HERE, "app.kubernetes.io/name=envoy")) == 1, "the old proxy")
    assert (inventory(), may_make_workloads()) == (before, True)
    programmed = await_programmed(api, HERE, "edge")
    assert (programmed["message"], programmed["lastTransitionTime"]) == (
        "Accepted by proxies",
        since,
    )
    api.delete(path("Namespace", HERE))
