"""Manifests and readers that the Gateway API tests share."""

from base64 import b64encode

import msgspec
from envoy_data_plane.envoy.config.route import v3 as rds

from tests.support.objects import (
    GATEWAY_API,
    backend_ref,
    changes,
    endpoint,
    endpoint_slice,
    manifest,
    route,
    service,
)
from xds.graph.graph import Graph
from xds.model.proxy import Audience
from xds.model.ref import Ref
from xds.model.settings import Settings
from xds.resources import gateways
from xds.status.gateway_problems import gateway_problems
from xds.status.objects import STATUS_KINDS, status_of
from xds.translate.routes.upstreams import upstreams_by_route

EDGE = Ref("Gateway", "shop", "edge")
PROXY = Audience(EDGE)
PORT = 10080


def graph(*objects, **settings):
    return Graph(Settings(**settings), changes(*objects))


def cluster_of(view, route_name, primary=None):
    """The name of a route's upstream: its only one, or that of this primary."""
    (name,) = {
        each.name
        for each in upstreams_by_route(view, EDGE)
        if each.owner.name == route_name and primary in (None, each.primary.ref.name)
    }
    return name


def backend(name, *pods, **spec):
    """A Service and its slice."""
    endpoints = [endpoint(pod.address, pod.zone) for pod in pods]
    return service(name, **spec), endpoint_slice(name, endpoints, pods[0].port)


def rule(*backends, path=None, match=None, **fields):
    """A backend is a name or a backendRef. `path` is a prefix."""
    if path:
        match = {"path": {"type": "PathPrefix", "value": path}, **(match or {})}
    refs = [backend_ref(ref) if isinstance(ref, str) else ref for ref in backends]
    return {**({"matches": [match]} if match else {}), "backendRefs": refs, **fields}


def http_route(name, *rules, **spec):
    return route(name, rules=list(rules), **spec)


def grpc_route(name, *rules, **spec):
    return {**http_route(name, *rules, **spec), "kind": "GRPCRoute"}


def annotated(a_route, backups):
    a_route["metadata"]["annotations"] = {"zonewise.dev/failover": backups}
    return a_route


def backup(name, **fields):
    return backend_ref(name, **{"failover": True, "weight": 0, **fields})


def filter_(type_, **body):
    key = {"URLRewrite": "urlRewrite", "CORS": "cors"}.get(type_, type_[0].lower() + type_[1:])
    return {"type": type_, key: body}


def set_header(name, value):
    return filter_("RequestHeaderModifier", set=[{"name": name, "value": value}])


def http(name="http", port=PORT, **fields):
    return {"name": name, "protocol": "HTTP", "port": port, **fields}


def https(name="https", port=10443, secret="certificate", namespace=None, **fields):
    ref = {"name": secret, **({"namespace": namespace} if namespace else {})}
    return {**http(name, port), "protocol": "HTTPS", "tls": {"certificateRefs": [ref]}, **fields}


def tls_secret(certificate, name="certificate", namespace="shop", key=None):
    """Of a trustme certificate."""
    chain = b"".join(blob.bytes() for blob in certificate.cert_chain_pems)
    return pem_secret(chain, (key or certificate).private_key_pem.bytes(), name, namespace)


def pem_secret(chain, key, name="certificate", namespace="shop"):
    data = {"tls.crt": b64encode(chain).decode(), "tls.key": b64encode(key).decode()}
    return manifest("v1", "Secret", name, namespace, type="kubernetes.io/tls", data=data)


def grant(namespace, from_kind, to_kind, to_name=None):
    source = {"group": "gateway.networking.k8s.io", "kind": from_kind, "namespace": "shop"}
    target = {"group": "", "kind": to_kind, **({"name": to_name} if to_name else {})}
    spec = {"from": [source], "to": [target]}
    return manifest(GATEWAY_API, "ReferenceGrant", "grant", namespace, spec=spec)


def status(view, kind, name, namespace="shop"):
    """As the API's JSON."""
    (class_,) = (each for each in STATUS_KINDS if each.KIND.name == kind)
    return msgspec.to_builtins(status_of(view, class_, namespace, name))


def verdicts(entry):
    """The conditions of a status, a listener, a parent or an ancestor."""
    return {
        each["type"]: (each["status"] == "True", each["reason"]) for each in entry["conditions"]
    }


def route_verdicts(view, name="web", kind="HTTPRoute", namespace="shop"):
    (parent,) = status(view, kind, name, namespace)["parents"]
    return verdicts(parent)


def problems(view):
    return [f"{problem.severity}: {problem}" for problem in gateway_problems(view)]


def envoy_routes(view, name=f"shop/edge/{PORT}"):
    """The routes of each domain."""
    configuration = rds.RouteConfiguration.parse(gateways.routes(view, PROXY, name).body)
    return {host.domains[0]: host.routes for host in configuration.virtual_hosts}
