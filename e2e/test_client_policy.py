"""ClientPolicy's CRD and status, against a real API server."""

import pytest

from e2e.api import ApiError
from e2e.follower import Follower
from e2e.manifests import create, gateway, gateway_class, manifest, path

pytestmark = pytest.mark.usefixtures("free_lease")


async def test_each_target_has_its_own_condition(plane, kubeconfig, namespace):
    edge = gateway(namespace=namespace, class_name=namespace)
    listener = edge["spec"]["listeners"][0]["name"]
    targets = [{"kind": "Gateway", "name": "edge", "sectionName": n} for n in (listener, "gone")]
    spec = {"targetRefs": targets, "headers": {"maxKiB": 96}, "accessLog": {}}
    where = path("ClientPolicy", "clients", namespace)
    async with Follower(kubeconfig, namespaces=[namespace]) as follower:
        policy = manifest("ClientPolicy", "clients", namespace, spec=spec)
        create(plane.api, gateway_class(namespace), edge, policy)

        def reasons():
            ancestors = plane.api.get(where).get("status", {}).get("ancestors", ())
            return {
                a["ancestorRef"]["sectionName"]: a["conditions"][0]["reason"] for a in ancestors
            }

        await follower.until(
            lambda: reasons() == {listener: "Accepted", "gone": "TargetNotFound"},
            "the policy's status",
        )
    assert plane.api.get(where)["spec"] == spec

    misspelt = manifest("ClientPolicy", "bad", namespace, spec=spec | {"proxyProtocol": "On"})
    with pytest.raises(ApiError, match="proxyProtocol"):
        create(plane.api, misspelt)
