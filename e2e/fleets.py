"""A server that provisions, and the objects that it makes in one namespace."""

import contextlib

import grpc

from e2e.api import ROOT, ApiError, eventually, path_of
from e2e.manifests import create, gateway, gateway_class, manifest, path
from e2e.zonewise import ACCOUNT, ClusterServer
from tests.support.certificates import Files, authority, credentials
from tests.support.client import Client
from xds.controller.provisioning.kinds import FLEET_KINDS
from xds.demo.process import free_ports
from xds.model.identity import TOKEN_HEADER

CLASS = "provisioned"
HOST = "127.0.0.1"  # the server's, and so the audience of tokens
ROLE = ROOT / "deploy/provisioning-rbac.yaml"
_KINDS = {kind.KIND.name: kind.KIND for kind in FLEET_KINDS}
_REFERENCE = {"group": "zonewise.dev", "kind": "GatewayParameters"}


class ProvisioningServer(ClusterServer):
    def __init__(self, directory, plane):
        self._ca = authority()
        self._for_tokens = f"{HOST}:{free_ports(1)[0]}"
        flags = [f"--provision={self._for_tokens}", f"--token-listen={self._for_tokens}"]
        flags += [f"--selector=gateway:{CLASS}", *Files(directory / "tls", self._ca).server_flags]
        super().__init__(directory, plane, *flags, "--enable-kind=all")

    def client(self, token, gateway_path):
        header = grpc.metadata_call_credentials(lambda _, give: give([(TOKEN_HEADER, token)], None))
        both = grpc.composite_channel_credentials(credentials(self._ca), header)
        return Client(self._for_tokens, credentials=both, cluster=gateway_path)


@contextlib.contextmanager
def provisioning_server(plane, directory, class_parameters):
    """It sees only the Gateways of `Fleets`."""
    its_class = gateway_class(CLASS)
    its_class["spec"]["parametersRef"] = _REFERENCE | {"name": CLASS, "namespace": ACCOUNT[0]}
    create(plane.api, its_class)
    create(plane.api, manifest("GatewayParameters", CLASS, ACCOUNT[0], spec=class_parameters))
    plane.api.delete(path("Lease", namespace=ACCOUNT[0]))
    plane.api.kubectl("apply", "-f", ROLE)
    try:
        with ProvisioningServer(directory, plane) as server:
            yield server
    finally:
        plane.api.kubectl("delete", "-f", ROLE)


class Fleets:
    """Where a method takes no name, the Gateway is `edge`."""

    def __init__(self, api, namespace):
        self.api = api
        self.namespace = namespace

    def add_gateway(self, name="edge", parameters=None, **spec):
        made = gateway(name, self.namespace, CLASS)
        made["metadata"]["labels"] = {CLASS: ""}
        made["spec"] |= spec
        if parameters is not None:
            create(self.api, manifest("GatewayParameters", name, self.namespace, spec=parameters))
            reference = _REFERENCE | {"name": name}
            made["spec"].setdefault("infrastructure", {})["parametersRef"] = reference
        create(self.api, made)

    def gateway_path(self):
        return path("Gateway", "edge", self.namespace)

    def edit_gateway(self, **patch):
        self.api.patch(self.gateway_path(), patch)

    def edit_parameters(self, **spec):
        self.api.patch(path("GatewayParameters", "edge", self.namespace), {"spec": spec})

    def await_reason(self, reason, type_="Programmed"):
        """Returns the condition's message."""

        def message():
            found = self.api.get(self.gateway_path())["status"]["conditions"]
            (condition,) = (each for each in found if each["type"] == type_)
            written = "observedGeneration" in condition  # the CRD has a default
            return written and condition["reason"] == reason and condition["message"]

        return eventually(message, f"{type_} to have the reason {reason}")

    def path(self, kind, name="edge"):
        return path_of(_KINDS[kind], self.namespace, f"{name}-zonewise")

    def get(self, kind, name="edge"):
        with contextlib.suppress(ApiError):
            return self.api.get(self.path(kind, name))

    def kinds(self, name="edge"):
        return {kind for kind in _KINDS if self.get(kind, name)}

    def ports(self):
        return [port["port"] for port in self.get("Service")["spec"]["ports"]]

    def container(self):
        return self.get("Deployment")["spec"]["template"]["spec"]["containers"][0]

    def token(self, account, audience=HOST):
        request = {"spec": {"audiences": [audience]}}
        issue = path("ServiceAccount", account, self.namespace) + "/token"
        return self.api.create(issue, request)["status"]["token"]
