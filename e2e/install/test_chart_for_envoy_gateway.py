"""What the chart's value for Envoy Gateway renders."""

import yaml

from e2e.install.helm import CHART, helm


def test_one_value_gives_the_flags_the_rights_and_an_owner_that_goes_with_the_release(tmp_path):
    kubeconfig = tmp_path / "empty.kubeconfig"
    kubeconfig.touch(0o600)
    values = {"envoyGateway": {"enabled": True, "namespace": "gateways"}}
    text = helm(kubeconfig, "template", "zonewise", CHART, values=values)
    found = {(x["kind"], x["metadata"]["name"]): x for x in yaml.safe_load_all(text) if x}
    arguments = found["Deployment", "zonewise"]["spec"]["template"]["spec"]["containers"][0]["args"]
    flags = dict(each.partition("=")[::2] for each in arguments)
    assert flags["--envoy-gateway"] == "gateways" and "--provision" not in flags
    assert flags["--envoy-gateway-server"] == "zonewise.zonewise-system.svc:18002"
    assert flags["--token-listen"].endswith(":18002")
    owner = flags["--envoy-gateway-owner"]
    assert [owner] in [rule.get("resourceNames") for rule in found["ClusterRole", owner]["rules"]]
    assert found["Role", owner]["metadata"]["namespace"] == "gateways"
