"""zonewise beside the real Envoy Gateway. The tests share one site, and the last uninstalls it."""

import json
import signal
import ssl
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import grpc
import pytest
import trustme
from aiohttp import web
from site_under_test import OPTED_IN, TCP_PORT, ZONES, Proxy, Site

from e2e.api import eventually
from e2e.cluster import GATEWAY, NAMESPACE, POD_PORT
from e2e.install import helm
from e2e.manifests import GATEWAY_PORT, create, manifest, path, policy, route
from tests.support.pods import FaultyPod, Pods
from tests.support.traffic import Traffic, count_answers, send, wait_for_answer
from xds.model.envoy_gateway import OPT_IN_LABEL

SIX = ("a1", "a2", "b1", "b2", "c1", "c2")
THREE = ("a1", "b1", "c1")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site.start()


@pytest.fixture(scope="module")
def host():
    with Pods(POD_PORT) as pods:
        yield pods


@pytest.fixture
def app(site, host):
    """Makes a Service with pods such as a1, in zone a, and by default a route to it."""

    def make(name, names=THREE, routed=True, kind=FaultyPod, **service):
        pods = {n: kind(host, n, ZONES[n[0]], site.address(), POD_PORT) for n in names}
        site.add_service(name, pods.values(), **service)
        if routed:
            create(site.api, route(name))
        return pods

    yield make
    assert not site.proxies["a"].rejections()


def answered_by(url, *pods, count=60):
    """Waits until all of these pods answer, and no other."""
    eventually(lambda: count_answers(url, count).keys() == set(pods), f"{pods} at {url}", 60)


def their_policy(kind, name, target, **spec):
    target_kind = "Gateway" if target == GATEWAY else "HTTPRoute"
    ref = {"group": "gateway.networking.k8s.io", "kind": target_kind, "name": target}
    return manifest(kind, name, spec={"targetRefs": [ref], **spec})


def programmed(site, name):
    ancestors = site.api.get(path("LocalityPolicy", name)).get("status", {}).get("ancestors", ())
    found = (c for each in ancestors for c in each["conditions"] if c["type"] == "Programmed")
    return next(found, {"status": "", "message": ""})


def patched(proxy, name):
    cluster = proxy.cluster(f"service/{NAMESPACE}/{name}") or {}
    return "api_config_source" in cluster.get("eds_cluster_config", {}).get("eds_config", {})


def test_opting_in_and_out_loses_no_request_and_restores_the_configuration(site, app):
    app("web", SIX, labels={})
    proxy = site.proxies["a"]

    def configuration():
        clusters = proxy.dump("dynamic_active_clusters", "cluster")
        return clusters, proxy.dump("dynamic_route_configs", "route_config")

    answered_by(proxy.url("web"), *SIX)
    eventually(lambda: proxy.cluster("zonewise_server"), "the way to zonewise")
    before = configuration()
    with Traffic(proxy.url("web"), rate=200, connections=4, seconds=400) as traffic:
        for _ in range(3):
            site.api.patch(path("Service", "web"), {"metadata": {"labels": OPTED_IN}})
            answered_by(proxy.url("web"), "a1", "a2")
            site.api.patch(path("Service", "web"), {"metadata": {"labels": {OPT_IN_LABEL: None}}})
            answered_by(proxy.url("web"), *SIX)
            eventually(lambda: configuration() == before, "Envoy Gateway's own configuration")
    assert not traffic.failures
    assert not any("endpoint-load-metrics" in each.headers for each in traffic.answers[-20:])
    assert len(site.policies()) == 1


def test_each_proxy_stays_in_its_zone_and_counts_once(site, app):
    app("zones", SIX, labels={})
    app("second")
    create(site.api, policy("zones"))
    for name, proxy in site.proxies.items():
        answered_by(proxy.url("zones"), f"{name}1", f"{name}2")
        answered_by(proxy.url("second"), f"{name}1")
    assert "endpoint-load-metrics" not in send(site.proxies["a"].url("zones")).headers
    eventually(lambda: programmed(site, "zones")["status"] == "True", "the policy's status")
    assert site.zonewise.metric("zonewise_proxies") == 3
    listed = json.loads(site.zonewise.get("/proxies")[1])["proxies"]
    assert [each["id"] for each in listed] == [f"envoy-{name}" for name in ZONES]
    explained = site.zonewise.get("/explain?backend=zones&proxy=envoy-b")
    assert explained[0] == 200 and "us-east-1b" in explained[1]
    with Traffic(site.proxies["a"].url("zones")):  # requests before its first report do not count
        eventually(
            lambda: site.zonewise.metric("zonewise_requests_total", backend="shop/zones:80"),
            "load reports",
        )


def test_a_drain_empties_a_zone(site, app):
    app("drained")
    url = site.proxies["a"].url("drained")
    answered_by(url, "a1")
    until = (datetime.now(UTC) + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    with Traffic(url) as traffic:
        create(site.api, manifest("ZoneDrain", "a", spec={"zone": ZONES["a"], "expiresAt": until}))
        answered_by(url, "b1", "c1")
        site.api.delete(path("ZoneDrain", "a"))
        answered_by(url, "a1")
    assert not traffic.failures


def test_a_backup_takes_over_from_pods_that_died_while_ready(site, app, host):
    pods = app("primary", labels={})
    app("spare", ["b9"], routed=False, labels={})
    create(site.api, policy("primary", failover={"backendRefs": [{"name": "spare"}]}))
    url = site.proxies["a"].url("primary")
    answered_by(url, "a1")
    host.kill(*pods.values())
    with Traffic(url) as traffic:
        traffic.wait_for({"b9"})
    for pod in pods.values():
        pod.start()
    answered_by(url, "a1")


def test_a_split_keeps_its_weights(site, app):
    app("stable", ["a1", "b1"], routed=False)
    app("canary", ["a2", "b2"], routed=False)
    weights = ({"name": "stable", "weight": 80}, {"name": "canary", "weight": 20})
    create(site.api, route("split", *weights))
    url = site.proxies["a"].url("split")
    answered_by(url, "a1", "a2", count=200)
    answers = count_answers(url, 1000)
    assert answers.keys() == {"a1", "a2"} and 130 < answers["a2"] < 270


def test_retries_timeouts_and_a_security_policy_still_hold(site, app):
    pods = app("guarded")
    rule = {"action": "Allow", "principal": {"headers": [{"name": "x-key", "values": ["open"]}]}}
    authorization = {"defaultAction": "Deny", "rules": [rule]}
    rules = route("guarded")["spec"]["rules"]
    rules[0]["timeouts"] = {"request": "2s"}
    site.api.patch(path("HTTPRoute", "guarded"), {"spec": {"rules": rules}})
    retry = {"numRetries": 2, "retryOn": {"httpStatusCodes": [503]}}
    retry["retryOn"]["triggers"] = ["retriable-status-codes"]
    create(
        site.api,
        their_policy("SecurityPolicy", "key", "guarded", authorization=authorization),
        their_policy("BackendTrafficPolicy", "retry", GATEWAY, retry=retry),
    )
    url, key = site.proxies["a"].url("guarded"), {"headers": {"x-key": "open"}}
    eventually(lambda: count_answers(url, **key).keys() == {"a1"}, "its own zone")
    wait_for_answer(url, lambda answer: answer.status == 403)

    def retried():
        pods["a1"].fail(503, times=1)
        return send(url, **key).ok

    eventually(retried, "a retry")
    pods["a1"].stall(30)
    assert send(url, **key).status == 504
    site.api.delete(path("BackendTrafficPolicy", "retry"))


def test_grpc_stays_in_its_zone(site):
    with ExitStack() as stack:
        pods = [SimpleNamespace(address=site.address(), zone=zone) for zone in ZONES.values()]
        for pod in pods:
            server = grpc.server(ThreadPoolExecutor(2))
            answer = grpc.unary_unary_rpc_method_handler(lambda *_, pod=pod: pod.zone.encode())
            handlers = grpc.method_handlers_generic_handler("shop.Zone", {"Get": answer})
            server.add_generic_rpc_handlers([handlers])
            server.add_insecure_port(f"{pod.address}:{POD_PORT}")
            server.start()
            stack.callback(server.stop, 0)
        site.add_service("rpc", pods)
        rule = {"matches": [{"method": {"service": "shop.Zone"}}]}
        rule["backendRefs"] = [{"name": "rpc", "port": 80}]
        spec = {"parentRefs": [{"name": GATEWAY}], "rules": [rule]}
        create(site.api, manifest("GRPCRoute", "rpc", spec=spec))
        channel = grpc.insecure_channel(f"{site.proxies['b'].address}:{GATEWAY_PORT}")
        call = stack.enter_context(channel).unary_unary("/shop.Zone/Get")

        def zones():
            calls = [call.future(b"", timeout=10) for _ in range(30)]
            return Counter(each.code() if each.exception() else each.result() for each in calls)

        eventually(lambda: zones().keys() == {b"us-east-1b"}, "calls within the zone")


def tls_pod(certificate, asked_for):
    """A kind of pod that speaks only TLS, and notes the names that it is asked for."""

    class TlsPod(FaultyPod):
        async def _listen(self):
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.sni_callback = lambda _, name, __: asked_for.add(name)
            certificate().configure_cert(context)
            server, loop = web.Server(self._handle, access_log=None), self._host._loop
            listener = await loop.create_server(server, self.address, self.port, ssl=context)
            self._running = listener, server

    return TlsPod


@pytest.mark.parametrize("protocol", ["http", "tcp"])
def test_backend_tls_keeps_its_name_and_its_ca(site, app, host, protocol):
    name, authority = f"tls-{protocol}", trustme.CA()
    shown = good = authority.issue_cert("db.shop.example")
    asked_for = set()
    kind = tls_pod(lambda: shown, asked_for)
    pods = app(name, routed=protocol == "http", kind=kind)
    validation = {
        "hostname": "db.shop.example",
        "caCertificateRefs": [{"group": "", "kind": "ConfigMap", "name": name}],
    }
    target = {"group": "", "kind": "Service", "name": name}
    create(
        site.api,
        manifest("ConfigMap", name, data={"ca.crt": authority.cert_pem.bytes().decode()}),
        manifest("BackendTLSPolicy", name, spec={"targetRefs": [target], "validation": validation}),
    )
    proxy = site.proxies["a"]
    url = proxy.url(name, GATEWAY_PORT if protocol == "http" else TCP_PORT)
    if protocol == "tcp":
        rules = [{"backendRefs": [{"name": name, "port": 80}]}]
        spec = {"parentRefs": [{"name": GATEWAY}], "rules": rules}
        create(site.api, manifest("TCPRoute", name, spec=spec))

    def answers():
        return {answer.pod if (answer := send(url)).ok else "failed" for _ in range(20)}

    eventually(lambda: answers() == {"a1"} and patched(proxy, f"{name}/80/{protocol}"), "TLS", 120)
    assert asked_for == {"db.shop.example"}
    stranger, misnamed = trustme.CA().issue_cert("db.shop.example"), authority.issue_cert("other")
    for shown in (stranger, misnamed, good):
        host.kill(*pods.values())
        for pod in pods.values():
            pod.start()
        if shown is good:
            eventually(lambda: answers() == {"a1"}, "the right certificate")
        else:
            served = sum(pod.requests for pod in pods.values())
            assert answers() == {"failed"}
            assert sum(pod.requests for pod in pods.values()) == served


def test_a_route_with_its_own_policy_is_left_alone_and_told_why(site, app):
    app("own", labels={})
    breaker = {"maxConnections": 100}
    theirs = their_policy("BackendTrafficPolicy", "own", "own", circuitBreaker=breaker)
    create(site.api, theirs, policy("own"))
    eventually(lambda: "BackendTrafficPolicy shop/own" in programmed(site, "own")["message"], "why")
    assert programmed(site, "own")["status"] == "False"
    assert "out of mergeBackends" in site.command("check").stdout
    answered_by(site.proxies["a"].url("own"), *THREE)


def test_hashing_is_left_alone_and_passive_checks_are_kept(site, app):
    app("hashed", SIX, labels={})
    create(site.api, policy("hashed"))
    proxy = site.proxies["a"]
    answered_by(proxy.url("hashed"), "a1", "a2")
    passive = {"passive": {"consecutive5XxErrors": 7}}
    create(site.api, their_policy("BackendTrafficPolicy", "all", GATEWAY, healthCheck=passive))

    def errors():
        detection = proxy.cluster("service/shop/hashed/80/http").get("outlier_detection", {})
        return detection.get("consecutive_5xx")

    eventually(lambda: errors() == 7, "its own outlier detection")
    assert patched(proxy, "hashed/80/http")
    hashing = {"type": "Headers", "headers": [{"name": "x-user"}]}
    balancer = {"type": "ConsistentHash", "consistentHash": hashing}
    site.api.patch(path("BackendTrafficPolicy", "all"), {"spec": {"loadBalancer": balancer}})

    def sticks(user):
        urls = (each.url("hashed") for each in site.proxies.values())
        return len({send(url, headers={"x-user": str(user)}).pod for url in urls}) == 1

    eventually(lambda: all(map(sticks, range(20))), "one pod for each user, from every zone")
    eventually(lambda: "ConsistentHash" in programmed(site, "hashed")["message"], "the cause")
    site.api.delete(path("BackendTrafficPolicy", "all"))
    answered_by(proxy.url("hashed"), "a1", "a2")


def test_traffic_leaves_a_sick_pod_and_then_a_sick_zone(site, app):
    pods = app("sick", SIX)
    for name, proxy in site.proxies.items():
        answered_by(proxy.url("sick"), f"{name}1", f"{name}2")
    with ExitStack() as stack:
        urls = (proxy.url("sick") for proxy in site.proxies.values())
        in_a, *_ = [stack.enter_context(Traffic(url, rate=30, seconds=400)) for url in urls]

        def mostly(*names):
            answers = in_a.sample(100)
            return sum(answers[name] for name in names) >= 90

        pods["a1"].fail(503)
        eventually(lambda: mostly("a2"), "the other pod of the zone", 150)
        pods["a2"].fail(503)
        eventually(lambda: mostly("b1", "b2", "c1", "c2"), "the other zones", 150)


def test_a_proxy_that_zonewise_refuses_follows_envoy_gateway(site, app):
    app("refused")
    answered_by(site.proxies["a"].url("refused"), "a1")
    with Proxy(site, "tokenless", "a", token=False) as proxy:
        proxy.wait_ready()
        assert count_answers(proxy.url("refused"), 100).keys() == set(THREE)
    assert site.zonewise.metric("zonewise_refusals_total", reason="token")


@pytest.mark.parametrize("outage", [signal.SIGKILL, signal.SIGSTOP], ids=["down", "frozen"])
def test_without_zonewise_traffic_follows_envoy_gateway(site, app, outage):
    name = outage.name.lower()
    pods, url = app(name), site.proxies["a"].url(name)
    answered_by(url, "a1")
    with Traffic(url, seconds=500) as traffic:
        site.zonewise.process.send_signal(outage)
        answered_by(url, *THREE)
        # A pod that is removed still answers, so only Envoy Gateway's word can stop its traffic.
        site.set_pods(name, [pods["a1"], pods["b1"]])
        answered_by(url, "a1", "b1")
        app(f"{name}-new")
        answered_by(site.proxies["a"].url(f"{name}-new"), *THREE)
        timeout = {"tcp": {"connectTimeout": "7s"}}
        create(site.api, their_policy("BackendTrafficPolicy", name, GATEWAY, timeout=timeout))
        cluster = f"service/shop/{name}/80/http"
        eventually(
            lambda: site.proxies["a"].cluster(cluster)["connect_timeout"] == "7s", "a change"
        )
        with Proxy(site, name, "b") as proxy:
            proxy.wait_ready()
            assert count_answers(proxy.url(name), 100).keys() == {"a1", "b1"}
        if outage == signal.SIGSTOP:
            site.zonewise.process.send_signal(signal.SIGCONT)
        else:
            site.restart_zonewise()
        answered_by(url, "a1")
    site.api.delete(path("BackendTrafficPolicy", name))
    assert not traffic.failures


def test_uninstalling_leaves_no_patch(site, app):
    app("last")
    proxy = site.proxies["a"]
    answered_by(proxy.url("last"), "a1")
    with Traffic(proxy.url("last"), seconds=400) as traffic:
        site.zonewise.kill()
        helm.uninstall(site.api)
        eventually(lambda: not site.policies(), "Kubernetes to delete the policies", 180)
        eventually(lambda: not patched(proxy, "last/80/http"), "the cluster as it was")
        answered_by(proxy.url("last"), *THREE)
    assert not traffic.failures
    with Proxy(site, "afterwards", "c") as new:
        new.wait_ready()
        assert count_answers(new.url("last"), 100).keys() == set(THREE)
