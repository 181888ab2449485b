"""The Kubernetes objects of the scenes. Every control plane is given the same ones."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address
from typing import Any

import trustme

from e2e.cluster import GATEWAY
from e2e.manifests import gateway, manifest

Object = dict[str, Any]

ZONES = ("zone-a", "zone-b", "zone-c")
POD_PORTS = {80: 9080, 90: 9090}  # by the Service's port; bench/go/pods listens on both
SECOND_PORT, TLS_PORT = 10081, 10443


def edge() -> Object:
    """The Gateway, with two HTTP listeners that take every host name."""
    made = gateway()
    made["spec"]["listeners"].append({"name": "second", "protocol": "HTTP", "port": SECOND_PORT})
    made["spec"]["allowedListeners"] = {"namespaces": {"from": "Same"}}
    return made


def host(name: str) -> str:
    return f"{name}.example.test"


def pod(service: int, index: int) -> str:
    """An address that is local under e2e/isolate."""
    return str(IPv4Address("198.18.1.0") + 4 * service + index)


def service(number: int, zones: Sequence[str] = ZONES, **spec: object) -> Iterator[Object]:
    """The Service sNUMBER and its slice, with a pod for each entry of `zones`, up to four."""
    name = f"s{number}"
    ports = [{"name": f"p{port}", "port": port, "targetPort": to} for port, to in POD_PORTS.items()]
    yield manifest("Service", name, spec={"ports": ports, **spec})
    yield manifest(
        "EndpointSlice",
        name,
        labels={"kubernetes.io/service-name": name},
        addressType="IPv4",
        ports=[{"name": f"p{port}", "port": to} for port, to in POD_PORTS.items()],
        endpoints=[
            {"addresses": [pod(number, index)], "zone": zone, "conditions": {"ready": True}}
            for index, zone in enumerate(zones)
        ],
    )


def services(count: int, zones: Sequence[str] = ZONES) -> Iterator[Object]:
    for number in range(count):
        yield from service(number, zones)


def to(service: int, **fields: object) -> Object:
    """A backendRef."""
    return {"name": f"s{service}", "port": 80, **fields}


def route(
    name: str, *rules: Object, kind: str = "HTTPRoute", listener: str = "http", **spec: object
) -> Object:
    """A route for the host name that `host` makes of its name."""
    parent = {"name": GATEWAY, "sectionName": listener}
    spec = {"parentRefs": [parent], "hostnames": [host(name)], "rules": list(rules), **spec}
    return manifest(kind, name, spec=spec)


def simple_route(name: str, service: int, backup: int | None = None, **options: Any) -> Object:
    """A route of one rule. Envoy Gateway reads its backup as a backendRef of weight 0."""
    if backup is None:
        return route(name, {"backendRefs": [to(service)]}, **options)
    made = route(name, {"backendRefs": [to(service), to(backup, weight=0)]}, **options)
    made["metadata"]["annotations"] = {"zonewise.dev/failover": f"s{backup}"}
    return made


def routes(count: int, services: int, backups: bool, **options: Any) -> Iterator[Object]:
    """r0, r1 and so on, which take the Services in turn. A Service's backup is the next one."""
    for number in range(count):
        backup = (number + 1) % services if backups else None
        yield simple_route(f"r{number}", number % services, backup, **options)


def listener_set(name: str, authority: trustme.CA) -> Iterator[Object]:
    """A ListenerSet of one HTTPS listener, with its own certificate and a route to s0."""
    leaf = authority.issue_cert(host(name))
    files = {"tls.crt": leaf.cert_chain_pems[0], "tls.key": leaf.private_key_pem}
    data = {file: b64encode(pem.bytes()).decode() for file, pem in files.items()}
    yield manifest("Secret", name, type="kubernetes.io/tls", data=data)
    listener = {"name": "https", "protocol": "HTTPS", "port": TLS_PORT, "hostname": host(name)}
    listener["tls"] = {"certificateRefs": [{"name": name}]}
    spec = {"parentRef": {"name": GATEWAY}, "listeners": [listener]}
    yield manifest("ListenerSet", name, spec=spec)
    yield simple_route(name, 0, parentRefs=[{"kind": "ListenerSet", "name": name}])


def bare_envoy(port: int) -> Object:
    """The least that a hand-written Envoy needs to reach a pod of s0, by HTTP/1 or HTTP/2."""
    extensions = "type.googleapis.com/envoy.extensions"

    def address(ip: str, port: int) -> Object:
        return {"socket_address": {"address": ip, "port_value": port}}

    everything = {"match": {"prefix": "/"}, "route": {"cluster": "pod"}}
    router = {"@type": f"{extensions}.filters.http.router.v3.Router"}
    manager = {
        "@type": f"{extensions}.filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "bare",
        "route_config": {
            "virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [everything]}]
        },
        "http_filters": [{"name": "router", "typed_config": router}],
    }
    options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
    as_the_client = {"http_protocol_options": {}, "http2_protocol_options": {}}
    endpoint = {"endpoint": {"address": address(pod(0, 0), POD_PORTS[80])}}
    cluster = {
        "name": "pod",
        "load_assignment": {"cluster_name": "pod", "endpoints": [{"lb_endpoints": [endpoint]}]},
        "typed_extension_protocol_options": {
            options: {
                "@type": f"type.googleapis.com/{options}",
                "use_downstream_protocol_config": as_the_client,
            }
        },
    }
    chain = {"filters": [{"name": "http", "typed_config": manager}]}
    listener = {"address": address("127.0.0.1", port), "filter_chains": [chain]}
    return {
        "admin": {"address": address("127.0.0.1", 0)},
        "static_resources": {"listeners": [listener], "clusters": [cluster]},
    }
