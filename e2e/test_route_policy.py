"""RoutePolicy against a real API server: its CRD, its status, and what it closes."""

import pytest

from e2e.api import ApiError
from e2e.follower import Follower
from e2e.manifests import create, gateway, gateway_class, manifest, path

pytestmark = pytest.mark.usefixtures("free_lease")


async def test_a_valid_policy_is_accepted_and_an_unclear_one_closes(plane, kubeconfig, namespace):
    def policy(name, **spec):
        targets = [{"kind": "Gateway", "name": "edge"}]
        return manifest("RoutePolicy", name, namespace, spec={"targetRefs": targets, **spec})

    def reason(kind, name):
        status = plane.api.get(path(kind, name, namespace)).get("status", {})
        conditions = (status.get("ancestors") or [status])[0].get("conditions", ())
        return next((each["reason"] for each in conditions if each["type"] == "Accepted"), None)

    valid = [
        policy("text", sources={"allow": ["192.0.2.0/24"]}, maxRequestBody="4Mi", compression={}),
        policy("number", maxRequestBody=4 << 20, rateLimit={"requests": 10, "per": "1m"}),
    ]
    async with Follower(kubeconfig, namespaces=[namespace]) as follower:
        edge = gateway(namespace=namespace, class_name=namespace)
        create(plane.api, gateway_class(namespace), edge, *valid)
        await follower.until(
            lambda: {reason("RoutePolicy", name) for name in ("text", "number")} == {"Accepted"},
            "both policies to be accepted",
        )
        create(plane.api, policy("unclear", sources={"deny": ["192.0.2.1/24"]}))
        await follower.until(
            lambda: (
                (reason("RoutePolicy", "unclear"), reason("Gateway", "edge"))
                == ("Invalid", "InvalidPolicy")
            ),
            "the Gateway to close",
        )

    with pytest.raises(ApiError, match="maxRequestBody"):
        create(plane.api, policy("bad", maxRequestBody="4MB"))
