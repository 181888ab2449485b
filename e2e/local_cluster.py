"""The scenarios' cluster without containers: every part is a process of this machine."""

import signal
from contextlib import ExitStack, contextmanager

from e2e.cluster import GATEWAY, NAMESPACE, ZONES
from e2e.kubelet import Kubelet
from e2e.manifests import GATEWAY_PORT, create, gateway, path
from e2e.zonewise import ACCOUNT, ClusterServer
from tests.support.envoy import Envoy


class LocalCluster:
    def __init__(self, plane, server, kubelet, envoys):
        self.api = plane.api
        self.start_pods = kubelet.start_pods
        self.pod = kubelet.pod
        self.set_ready = kubelet.set_ready
        self.delete_pods = kubelet.delete_pods
        self.stop_api_server = plane.stop_apiserver
        self._plane = plane
        self._server = server
        self._envoys = envoys

    def url(self, node, path):
        return self._envoys[node].url(GATEWAY_PORT, path)

    def start_api_server(self):
        self._plane.start_apiserver()
        self._plane.start_controllers()

    def pause_zonewise(self):
        self._server.process.send_signal(signal.SIGSTOP)

    def resume_zonewise(self):
        self._server.process.send_signal(signal.SIGCONT)


@contextmanager
def local_cluster(plane, directory):
    """Each Envoy says only which Node it is on, so its zone has to come from the cluster."""
    create(plane.api, gateway())
    plane.api.delete(path("Lease", namespace=ACCOUNT[0]))  # an earlier server's would last 15 s
    with ExitStack() as stack:
        stack.callback(plane.api.delete, path("Gateway", GATEWAY))
        kubelet = stack.enter_context(Kubelet(plane.api))
        server = stack.enter_context(ClusterServer(directory, plane))
        options = {"gateway": f"{NAMESPACE}/{GATEWAY}"}
        envoys = {
            node: stack.enter_context(Envoy(server.address, node=node, **options)) for node in ZONES
        }
        yield LocalCluster(plane, server, kubelet, envoys)
        assert not any(envoy.rejections() for envoy in envoys.values())
