"""Does a kubelet's part for pods that are threads of the test."""

import ipaddress
import time

from e2e.api import eventually
from e2e.cluster import NAMESPACE, POD_PORT
from e2e.manifests import create, manifest, path
from tests.support.pods import Pods

_ADDRESSES = "198.18.1.0/24"  # local under e2e/isolate; a slice refuses loopback
_PRE_STOP = 1


class Kubelet(Pods):
    def __init__(self, api, namespace=NAMESPACE):
        super().__init__(POD_PORT)
        self._api = api
        self._namespace = namespace
        self._addresses = ipaddress.ip_network(_ADDRESSES).hosts()
        self._running = {}

    def start_pods(self, app, nodes):
        accounts = path("ServiceAccount", namespace=self._namespace)
        eventually(lambda: self._api.get(accounts)["items"], "the default service account")
        for name, node in nodes.items():
            address = str(next(self._addresses))
            self._running[name] = self.add(name, address=address)
            spec = {"nodeName": node, "containers": [{"name": "app", "image": "none"}]}
            create(self._api, manifest("Pod", name, self._namespace, {"app": app}, spec=spec))
            self._report(name, phase="Running", podIP=address, podIPs=[{"ip": address}])
        self.set_ready(True, *nodes)

    def pod(self, name):
        return self._running[name]

    def set_ready(self, ready, *pods):
        for name in pods:
            self._report(name, conditions=[{"type": "Ready", "status": str(ready)}])

    def delete_pods(self, *pods):
        for name in pods:
            self._api.delete(self._path(name))
        time.sleep(_PRE_STOP)
        self.stop(*(self._running.pop(name) for name in pods))
        for name in pods:
            self._api.delete(f"{self._path(name)}?gracePeriodSeconds=0")

    def _report(self, name, **status):
        self._api.patch(f"{self._path(name)}/status", {"status": status})

    def _path(self, name):
        return path("Pod", name, self._namespace)
