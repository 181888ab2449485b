"""Stands in for cluster DNS and a cloud's load balancers. There is no kube-proxy, so a Service's
name and its load balancer's addresses lead straight to its ready pods."""

import contextlib
import threading

from e2e.node.watch import watching

# The one address that a load balancer can be asked for. It leads nowhere.
STATIC_ADDRESS = "192.0.2.200"


class Services:
    def __init__(self, api, network):
        self._api = api
        self._network = network
        self._slices = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def watching(self):
        slices = "/apis/discovery.k8s.io/v1/endpointslices"
        with (
            watching(self._api, slices, self._slice_changed, self._slice_deleted),
            watching(self._api, "/api/v1/services", self._service_changed, lambda _: None),
        ):
            yield

    def _slice_deleted(self, endpoint_slice):
        self._slice_changed(endpoint_slice | {"endpoints": None})

    def _slice_changed(self, endpoint_slice):
        metadata = endpoint_slice["metadata"]
        key = metadata["namespace"], metadata["labels"]["kubernetes.io/service-name"]
        with self._lock:
            self._slices.setdefault(key, {})[metadata["name"]] = endpoint_slice["endpoints"] or ()
            self._publish(*key)

    def _service_changed(self, service):
        with self._lock:
            self._publish(service["metadata"]["namespace"], service["metadata"]["name"])

    def _publish(self, namespace, name):
        addresses = [
            endpoint["addresses"][0]
            for endpoints in self._slices.get((namespace, name), {}).values()
            for endpoint in endpoints
            if endpoint["conditions"].get("ready")
        ]
        self._network.publish(f"{name}.{namespace}.svc", addresses)
        path = f"/api/v1/namespaces/{namespace}/services/{name}"
        spec = self._api.get(path)["spec"]
        if spec["type"] == "LoadBalancer":
            if asked := spec.get("loadBalancerIP"):
                addresses = {asked} & {STATIC_ADDRESS}
            ingress = [{"ip": address} for address in sorted(addresses)]
            self._api.patch(f"{path}/status", {"status": {"loadBalancer": {"ingress": ingress}}})
