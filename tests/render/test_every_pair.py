"""Every two of the documented features on one route, through a real Envoy.

A second Envoy stands for the backends, since it speaks every protocol on every kind of address.
It passes each request to one pod, with headers that say how and where it arrived.
"""

import asyncio
import json
import socket
from contextlib import ExitStack
from itertools import combinations, product
from types import SimpleNamespace

import aiohttp
import pytest
import trustme
from aiohttp import web

from tests.support.envoy import Envoy, own_address
from tests.support.gateways import PORT, filter_, http_route, rule, set_header
from tests.support.objects import (
    backend_ref,
    endpoint,
    endpoint_slice,
    gateway,
    manifest,
    policy,
    service,
)
from tests.support.pods import FaultyPod, Pods
from tests.support.server import Server, eventually
from tests.support.stage import backend, ip, tiered, tls_policy, to_backend, unix

KINDS = ("ipv6", "headless", "external-name", "backend-ip", "socket")  # else IPv4 pods
OTHERS = (
    *("h2c", "tls", "websocket", "weights", "hash", "backup", "active-check", "limits"),
    *("headers", "rewrite", "mirror", "cors", "retry"),
)
PAIRS = [*combinations(OTHERS, 2), *product(KINDS, OTHERS)]
SIDES = ("main", "canary", "shadow")
_TYPE = "type.googleapis.com/envoy.extensions."


class EchoPod(FaultyPod):
    async def _handle(self, request):
        seen = {name.lower(): value for name, value in request.headers.items()}
        seen["path"] = request.path
        if seen.get("upgrade") == "websocket":
            stream = web.WebSocketResponse()
            await stream.prepare(request)
            self.seen.append(seen)
            async for message in stream:
                await stream.send_json(seen | {"size": len(message.data)})
            return stream
        seen["size"] = len(await request.read())
        if "x-pair" in seen:
            self.seen.append(seen)
        return web.json_response(seen)


def backend_listener(name, address, certificate):
    side, _, secured = name.split("_")
    told = {"x-side": side, "x-protocol": "%PROTOCOL%", "x-tls": secured}
    added = [{"header": {"key": key, "value": value}} for key, value in told.items()]
    routes = [{"match": {"prefix": "/"}, "route": {"cluster": "pod"}}]
    host = {"name": "all", "domains": ["*"], "routes": routes, "request_headers_to_add": added}
    router = {"name": "router", "typed_config": {"@type": f"{_TYPE}filters.http.router.v3.Router"}}
    manager = {
        "@type": f"{_TYPE}filters.network.http_connection_manager.v3.HttpConnectionManager",
        "stat_prefix": "backend",
        "route_config": {"virtual_hosts": [host]},
        "http_filters": [router],
        "upgrade_configs": [{"upgrade_type": "websocket"}],
        "http2_protocol_options": {"allow_connect": True},
    }
    chain = {"filters": [{"name": "http", "typed_config": manager}]}
    if secured == "tls":
        pem = {"inline_string": certificate.private_key_and_cert_chain_pem.bytes().decode()}
        common = {
            "tls_certificates": [{"certificate_chain": pem, "private_key": pem}],
            "alpn_protocols": ["h2", "http/1.1"],
        }
        kind = f"{_TYPE}transport_sockets.tls.v3.DownstreamTlsContext"
        context = {"@type": kind, "common_tls_context": common}
        chain["transport_socket"] = {"name": "tls", "typed_config": context}
    return {"name": name, "address": address, "filter_chains": [chain]}


def socket_address(host, port=0):
    return {"socket_address": {"address": host, "port_value": port}}


def start_backends(stack, directory, pod, certificate):
    """The address of each listener, by its side, family and security. One side is dead."""
    hosts = {"v4": "127.0.0.1", "v6": "::1"}
    listeners = []
    for name in map("_".join, product(SIDES, (*hosts, "unix"), ("plain", "tls"))):
        host = hosts.get(name.split("_")[1])
        address = socket_address(host) if host else {"pipe": {"path": f"{directory}/{name}"}}
        listeners.append(backend_listener(name, address, certificate))
    members = [{"lb_endpoints": [{"endpoint": {"address": socket_address(pod.address, pod.port)}}]}]
    cluster = {"name": "pod", "load_assignment": {"cluster_name": "pod", "endpoints": members}}
    bootstrap = {
        "admin": {"address": socket_address("127.0.0.1")},
        "static_resources": {"listeners": listeners, "clusters": [cluster]},
    }
    envoy = stack.enter_context(Envoy(bootstrap=bootstrap))
    statuses = json.loads(envoy.admin("/listeners?format=json"))["listener_statuses"]
    found = {each["name"]: each["local_address"] for each in statuses}
    for family, secured in product((*hosts, "unix"), ("plain", "tls")):
        address = {"pipe": {"path": f"{directory}/dead"}}
        if host := hosts.get(family):
            closed = stack.enter_context(socket.socket(socket.getaddrinfo(host, 0)[0][0]))
            closed.bind((host, 0))
            address = socket_address(host, closed.getsockname()[1])
        found[f"dead_{family}_{secured}"] = address
    return found


def backend_objects(name, side, pair, addresses):
    """A backendRef, and the objects behind it."""
    family = "v6" if "ipv6" in pair else "unix" if "socket" in pair else "v4"
    where = addresses[f"{side}_{family}_{'tls' if 'tls' in pair else 'plain'}"]
    host, port = map(where.get("socket_address", {}).get, ("address", "port_value"))
    protocol = {"appProtocol": "kubernetes.io/h2c"} if "h2c" in pair else {}
    ref, target = backend_ref(name), name
    if "socket" in pair or "backend-ip" in pair:
        ref = target = to_backend(name)
        objects = [
            backend(name, ip(host, port) if host else unix(where["pipe"]["path"]), **protocol)
        ]
    elif "external-name" in pair:
        ref, ports = backend_ref(name, port=port), [{"port": port, **protocol}]
        objects = [service(name, type="ExternalName", externalName="localhost", ports=ports)]
    else:
        spec = {"clusterIP": "None"} if "headless" in pair else {}
        pods = endpoint_slice(name, [endpoint(host, "zone-a")], port)
        pods["addressType"] = f"IP{family}"
        objects = [service(name, ports=[{"name": "http", "port": 80, **protocol}], **spec), pods]
    if "tls" in pair:
        authority = [{"group": "", "kind": "ConfigMap", "name": "ca"}]
        objects.append(tls_policy(target, hostname="pod.test", caCertificateRefs=authority))
    return ref, objects


def manifests(pair, addresses):
    name, objects = "-".join(pair), []

    def ref_to(side):
        ref, behind = backend_objects(f"{name}-{side}", side, pair, addresses)
        objects.extend(behind)
        return ref

    refs = [ref_to("dead" if "backup" in pair else "main")]
    if "weights" in pair:
        refs.append(ref_to("canary"))
    filters = {
        "headers": lambda: set_header("x-added", "yes"),
        "rewrite": lambda: filter_(
            "URLRewrite", path={"type": "ReplaceFullPath", "replaceFullPath": "/new"}
        ),
        "mirror": lambda: filter_("RequestMirror", backendRef=ref_to("shadow")),
        "cors": lambda: filter_("CORS", allowOrigins=["https://shop.test"]),
    }
    fields = {"filters": [make() for feature, make in filters.items() if feature in pair]}
    if "retry" in pair:
        fields |= {"retry": {"codes": [502]}, "timeouts": {"backendRequest": "20s"}}
    route = http_route(name, rule(*refs, **fields), hostnames=[f"{name}.test"])
    if "backup" in pair:
        tiered(route, ref_to("main"))
    check = {"type": "HTTP", "interval": "1m", "timeout": "10s"}
    settings = {
        "hash": {"loadBalancer": {"type": "ConsistentHash", "header": "x-user"}},
        "active-check": {"healthCheck": {"active": check}},
        "limits": {"idleTimeout": "1m", "circuitBreakers": {"maxRequests": 50}},
    }
    spec = {key: value for feature in pair for key, value in settings.get(feature, {}).items()}
    return [route, policy("HTTPRoute", name, **spec), *objects]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    directory, authority = tmp_path_factory.mktemp("p"), trustme.CA()
    with ExitStack() as stack:
        pods = stack.enter_context(Pods())
        pod = EchoPod(pods, "pod", "", own_address(), pods.port)
        addresses = start_backends(stack, directory, pod, authority.issue_cert("pod.test"))
        objects = [each for pair in PAIRS for each in manifests(pair, addresses)]
        ca = manifest("v1", "ConfigMap", "ca", data={"ca.crt": authority.cert_pem.bytes().decode()})
        server = stack.enter_context(Server(directory, gateway(), ca, *objects))
        envoy = stack.enter_context(Envoy(server.address, gateway="shop/edge", zone="zone-a"))
        assert not envoy.rejections(), envoy.log()[-3000:]
        yield SimpleNamespace(url=envoy.url(PORT, "/old"), pod=pod)


async def ask(session, url, pair, user):
    """What the pod saw of one request."""
    name, body = "-".join(pair), bytes(40_000)
    headers = {
        "Host": f"{name}.test",
        "x-user": user,
        "x-pair": name,
        "Origin": "https://shop.test",
    }
    if "websocket" in pair:
        async with session.ws_connect(url, headers=headers) as stream:
            await stream.send_bytes(body)
            return await stream.receive_json()
    async with session.post(url, headers=headers, data=body) as response:
        assert response.status == 200, await response.text()
        assert ("access-control-allow-origin" in response.headers) == ("cors" in pair)
        return await response.json()


@pytest.mark.slow
@pytest.mark.parametrize("pair", PAIRS, ids="+".join)
async def test_two_features_work_together(world, pair):
    users = [f"user-{n}" for n in range(24 if "weights" in pair else 1)]
    async with asyncio.timeout(60), aiohttp.ClientSession() as session:
        seen = [await ask(session, world.url, pair, user) for user in users * 2]
    expected = {
        "size": 40_000,
        "x-protocol": "HTTP/2" if "h2c" in pair and "websocket" not in pair else "HTTP/1.1",
        "x-tls": "tls" if "tls" in pair else "plain",
        "x-added": "yes" if "headers" in pair else None,
        "path": "/new" if "rewrite" in pair else "/old",
    }
    for each in seen:
        assert {key: each.get(key) for key in expected} == expected
    sides = [each["x-side"] for each in seen]
    assert set(sides) == ({"main", "canary"} if "weights" in pair else {"main"})
    if "hash" in pair:
        assert sides[: len(users)] == sides[len(users) :]
    if "mirror" in pair and "websocket" not in pair:
        wanted = ("shadow", "-".join(pair), 40_000)
        eventually(
            lambda: wanted in [(s["x-side"], s["x-pair"], s.get("size")) for s in [*world.pod.seen]]
        )
