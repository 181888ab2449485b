"""The CRDs of the newest Gateway API release have no field that zonewise does not know."""

import pytest
import yaml
from msgspec import inspect

from e2e.api import TOOLS
from e2e.control_plane import ControlPlane
from e2e.zonewise import run
from tests.support.gateways import http, http_route, rule
from tests.support.imports import IMPORT, imported_slice, service_import
from tests.support.objects import (
    GATEWAY_API,
    backend_ref,
    endpoint,
    gateway,
    manifest,
    service,
    to_yaml,
)
from tests.support.sockets import l4_route, listener
from xds.kube.grant import GATEWAY_GROUP
from xds.kube.kinds import KINDS

NEWEST = TOOLS / "gateway-api-newest"
OURS = {kind.KIND.name: kind for kind in KINDS if kind.KIND.group == GATEWAY_GROUP}


# With only the older of its two versions.
IMPORT_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: serviceimports.multicluster.x-k8s.io}
spec:
  group: multicluster.x-k8s.io
  scope: Namespaced
  names: {kind: ServiceImport, plural: serviceimports}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
"""


def definitions(channel):
    for file in sorted((NEWEST / channel).glob(f"{GATEWAY_GROUP}_*.yaml")):
        for document in yaml.load_all(file.read_text(), yaml.CSafeLoader):
            if document["kind"] == "CustomResourceDefinition":
                yield document["spec"]


def refused(schema, type_, path):
    """The places where the schema allows something that the type would reject."""
    match type_:
        case inspect.Metadata():
            yield from refused(schema, type_.type, path)
        case inspect.UnionType():
            for member in type_.types:
                yield from refused(schema, member, path)
        case inspect.StructType():
            fields = {field.encode_name: field for field in type_.fields}
            for name, inner in schema.get("properties", {}).items():
                if name in fields:
                    yield from refused(inner, fields[name].type, f"{path}.{name}")
                elif type_.forbid_unknown_fields:
                    yield f"{path}.{name} is unknown"
        case inspect.CollectionType():
            if type_.max_length is not None and schema.get("maxItems", 0) > type_.max_length:
                yield f"{path} may be longer"
            yield from refused(schema["items"], type_.item_type, f"{path}[]")
        case inspect.StrType(max_length=int(longest)) if schema.get("maxLength", 0) > longest:
            yield f"{path} may be longer"
        case inspect.LiteralType() if not set(schema.get("enum", ())) <= set(type_.values):
            yield f"{path} has other values"


@pytest.mark.parametrize("channel", ["standard", "experimental"])
def test_every_field_of_every_kind_is_known(channel):
    found, kinds = [], set()
    for crd in definitions(channel):
        kinds.add(name := crd["names"]["kind"])
        for version in crd["versions"]:
            spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
            if version["name"] in OURS[name].KIND.versions:
                schema = {"properties": {"spec": spec}}
                found += refused(schema, inspect.type_info(OURS[name]), name)
    assert kinds == OURS.keys()
    assert found == []


def test_objects_with_the_api_servers_defaults_are_served(tmp_path):
    through = listener("TLS", 443, tls={"mode": "Passthrough"})
    edge = gateway(listeners=[http(), listener("TCP", 5432), listener("UDP", 53), through])
    edge["spec"]["allowedListeners"] = {"namespaces": {"from": "Same"}}
    more = {"parentRef": {"name": "edge"}, "listeners": [http(port=81)]}
    dns = [{"port": 80, "protocol": "UDP"}]
    objects = [
        manifest("v1", "Namespace", "shop", None),
        edge,
        manifest(GATEWAY_API, "ListenerSet", "more", spec=more),
        service("web"),
        service("dns", ports=dns),
        http_route("web", rule("web", retry={})),
        service_import("db"),
        imported_slice("db", "east", endpoint("192.0.2.9", "a")),
        l4_route("TCPRoute", "tcp", backend_ref("db", **IMPORT)),
        l4_route("TLSRoute", "tls", "web", hostnames=["a.test"]),
        l4_route("UDPRoute", "udp", "dns"),
    ]
    with ControlPlane(tmp_path) as plane:
        plane.api.apply(IMPORT_CRD)
        plane.api.install_crds(NEWEST / "experimental")
        plane.api.apply(to_yaml(*objects))
        flags = ["--kubernetes", f"--kubeconfig={plane.kubeconfig}"]
        checked, explained = run("check", *flags), run("explain", "--zone=a", "-ojson", *flags)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    for route in (
        "HTTPRoute shop/web",
        "TCPRoute shop/tcp",
        "TLSRoute shop/tls",
        "UDPRoute shop/udp",
    ):
        assert route in explained.stdout, explained.stderr
    assert '"east/a"' in explained.stdout
