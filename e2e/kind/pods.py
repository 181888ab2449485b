"""Looking at pods and Gateways on kind, and calling a Service from inside the cluster."""

import contextlib
import json
import secrets
import time
from pathlib import Path

from e2e.api import ApiError, eventually
from e2e.docker import IMAGE
from e2e.manifests import create, manifest, path


def condition(found, type_):
    conditions = found.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == type_), {})


def is_ready(pod):
    return condition(pod, "Ready").get("status") == "True"


def pods(api, namespace, selector):
    return api.get(f"{path('Pod', namespace=namespace)}?labelSelector={selector}")["items"]


def names(found):
    return {each["metadata"]["name"] for each in found}


def await_programmed(api, namespace, name):
    """Returns the condition."""

    def programmed():
        gateway = api.get(path("Gateway", name, namespace))
        found = condition(gateway, "Programmed")
        current = found.get("observedGeneration") == gateway["metadata"]["generation"]
        return current and found["status"] == "True" and found

    return slowly(programmed, f"Gateway {namespace}/{name} to be programmed")


def slowly(test, what):
    """`eventually`, for a cluster that shares its processors with the test."""
    return eventually(lambda: test() or time.sleep(0.5), what, timeout=240)


@contextlib.contextmanager
def losing_no_request(api, namespace, url):
    """Calls the URL from a pod, through kube-proxy, from before the block until after it."""
    name = f"client-{secrets.token_hex(3)}"
    program = (Path(__file__).parent / "pod_client.py").read_text()
    container = {"name": "client", "image": IMAGE, "command": ["python", "-c", program, url]}
    spec = {"containers": [container], "restartPolicy": "Never"}

    def tally(over=0):
        with contextlib.suppress(ApiError):  # it has not started, or its kubelet is away
            line = api.kubectl("logs", f"--namespace={namespace}", "--tail=1", name)
            return line and (found := json.loads(line))["answers"] > over and found

    create(api, manifest("Pod", name, namespace, spec=spec))
    try:
        slowly(tally, "the first requests")
        yield
        so_far = slowly(tally, "a tally")["answers"]
        last = slowly(lambda: tally(so_far + 50), "more requests")
        print(f"{url}: {last}")
        assert not last["failures"]
    finally:
        api.delete(path("Pod", name, namespace))
