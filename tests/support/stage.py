"""One server and its Envoys for many tests, each of which has a namespace and a path to itself."""

import json
from collections import Counter
from contextlib import ExitStack

from tests.support.envoy import Envoy
from tests.support.objects import GATEWAY_API, endpoint, endpoint_slice, gateway, manifest, service
from tests.support.server import eventually
from tests.support.traffic import wait_for_answer

PORT = 10080
OURS = "zonewise.dev/v1alpha1"
GATEWAY = gateway(
    listeners=[
        {
            "name": "http",
            "protocol": "HTTP",
            "port": PORT,
            "allowedRoutes": {"namespaces": {"from": "All"}},
        }
    ]
)


class Fleet(ExitStack):
    """An Envoy of each variant in zone-a."""

    def __init__(self, server):
        super().__init__()
        self.server = server
        self._envoys = {}

    def __enter__(self):
        # Before any test: Envoy 1.37 can crash if clusters are removed just as its workers start.
        with ExitStack() as undo:
            undo.push(self)
            for sotw in (False, True):
                started = Envoy(self.server.address, gateway="shop/edge", zone="zone-a", sotw=sotw)
                self._envoys[sotw] = self.enter_context(started)
            undo.pop_all()
        return self

    def envoy(self, sotw):
        return self._envoys[sotw]


class Stage:
    def __init__(self, fleet, namespace, sotw=False):
        self.server, self.envoy, self.namespace = fleet.server, fleet.envoy(sotw), namespace
        self.url = self.envoy.url(PORT, f"/{namespace}")

    def write(self, *objects):
        """Moves the objects into this test's namespace, and its routes under its path."""
        objects = json.loads(json.dumps(objects))
        matches = {
            "HTTPRoute": {"path": {"value": f"/{self.namespace}"}},
            "GRPCRoute": {"method": {"service": self.namespace}},
        }
        for each in objects:
            each["metadata"]["namespace"] = self.namespace
            if match := matches.get(each["kind"]):
                each["spec"]["parentRefs"] = [{"name": "edge", "namespace": "shop"}]
                each["spec"]["rules"][0]["matches"] = [match]
        self.server.write(*objects, file=f"{self.namespace}.yaml")

    def serve(self, *objects):
        """Writes them, and waits for the route. Returns the first answer."""
        self.write(*objects)
        return wait_for_answer(self.url, lambda answer: answer.status != 404)

    def clear(self):
        (self.server.directory / f"{self.namespace}.yaml").unlink(missing_ok=True)

    def stats(self):
        """The counters of this test's clusters, summed by their last part."""
        found = Counter()
        for line in self.envoy.admin(f"/stats?filter=^cluster.*/{self.namespace}/").splitlines():
            name, _, value = line.rpartition(": ")
            if value.isdigit():
                found[name.rpartition(".")[2]] += int(value)
        return found

    def wait_for_stat(self, name, value):
        eventually(lambda: self.stats()[name] == value, 60, lambda: f"{name}: {self.stats()[name]}")


def service_of(name, pods, unready=(), **spec):
    """A Service and its slice."""
    members = [endpoint(pod.address, pod.zone, ready=pod not in unready) for pod in pods]
    return service(name, **spec), endpoint_slice(name, members, pods[0].port if pods else 8080)


def backend(name, *endpoints, **spec):
    return manifest(OURS, "Backend", name, spec={"endpoints": list(endpoints), **spec})


def foreign_backend(name, *endpoints, **spec):
    return backend(name, *endpoints, **spec) | {"apiVersion": "gateway.envoyproxy.io/v1alpha1"}


def ip(address, port=8080, **fields):
    return {"ip": {"address": address, "port": port}, **fields}


def fqdn(hostname, port=8080, **fields):
    return {"fqdn": {"hostname": hostname, "port": port}, **fields}


def unix(path, **fields):
    return {"unix": {"path": str(path)}, **fields}


def to_backend(name, group="zonewise.dev", **fields):
    return {"group": group, "kind": "Backend", "name": name, **fields}


def tiered(route, *backups):
    """Gives a route's rule these backendRefs as backups, one tier each."""
    route["spec"]["rules"][0]["backendRefs"] += [ref | {"weight": 0} for ref in backups]
    names = ", ".join(ref["name"] for ref in backups)
    route["metadata"]["annotations"] = {"zonewise.dev/failover": names}
    return route


def tls_policy(target, name=None, section=None, **validation):
    target = {"group": "", "kind": "Service", "name": target} if isinstance(target, str) else target
    spec = {"targetRefs": [target | {"sectionName": section}], "validation": validation}
    return manifest(GATEWAY_API, "BackendTLSPolicy", name or target["name"], spec=spec)


def callout_policy(kind, target, name="callouts", **spec):
    spec = {"targetRefs": [{"kind": kind, "name": target}], **spec}
    return manifest(OURS, "CalloutPolicy", name, spec=spec)


def client_policy(name="clients", listener=None, gateway="edge", **spec):
    target = {"kind": "Gateway", "name": gateway} | ({"sectionName": listener} if listener else {})
    return manifest(OURS, "ClientPolicy", name, spec={"targetRefs": [target], **spec})


def names(pods):
    return {pod.name for pod in pods}
