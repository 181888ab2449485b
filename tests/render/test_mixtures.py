"""However backends, policies and callouts are mixed, a real Envoy accepts the result."""

import json
import random
from urllib.parse import urlencode

from tests.support.envoy import Envoy
from tests.support.gateways import annotated, filter_, grpc_route, http_route, rule
from tests.support.objects import backend_ref, gateway, policy, route
from tests.support.server import Server, eventually
from tests.support.stage import (
    PORT,
    backend,
    callout_policy,
    foreign_backend,
    fqdn,
    ip,
    service_of,
    tls_policy,
    to_backend,
    unix,
)
from tests.support.traffic import Traffic, wait_for_answer

THEIRS = "gateway.envoyproxy.io"
DURATIONS = ["0s", "1ms", "1s", "99999h99999h99999h99999h"]
WORDS = ["a", "%", "%REQ(x)%", "a:b:c", "<b>", "x" * 1024]


def some_backends(pods, socket):
    """Of every kind, and a backendRef for each."""
    a, b = pods.add("a", "zone-a"), pods.add("b", "zone-b")
    near, far = ip(a.address, zone="zone-a"), ip(b.address, zone="%<zone>\n")
    host = fqdn("localhost", pods.add("c", address="127.0.0.1", port=0).port, zone="zone-b")
    skip = {"insecureSkipVerify": True}
    objects = [
        *service_of("plain", [a, b]),
        *service_of("sticky", [a, b], sessionAffinity="ClientIP"),
        *service_of("local", [b], internalTrafficPolicy="Local"),
        *service_of("secure", [b]),
        tls_policy("secure", hostname="secure.test"),
        backend("ips", near, far),
        backend("host", host),
        backend("socket", unix(socket)),
        backend("all", near, host, unix(socket)),
        foreign_backend("spare", host, far, fallback=True, tls=skip),
    ]
    refs = [backend_ref(name) for name in ("plain", "sticky", "local", "secure", "a\n\0#%b")]
    refs += [to_backend(name) for name in ("ips", "host", "socket", "all", "lost")]
    return objects, [*refs, to_backend("spare", THEIRS)]


def odd_policy(kind, target, chance):
    pick = chance.choice
    check = {"type": pick(["HTTP", "GRPC", "TCP", "Disabled"]), "host": pick([None, *WORDS])}
    check |= {"path": f"/{pick(WORDS)[:99]}", "service": pick(WORDS), "timeout": "100ms"}
    check |= {"interval": pick(["0s", DURATIONS[-1]]), "expectedStatuses": [100, 599, 599]}
    passive = {"ejectionTime": pick(DURATIONS), "maxEjectionTime": pick(DURATIONS)}
    passive |= {"consecutiveFailures": pick([0, 1000]), "maxEjectionPercent": pick([0, 100])}
    retry = {"backoff": pick(DURATIONS), "perTryTimeout": pick(DURATIONS)}
    fields = {
        "mode": pick(["Balanced", "PreferZone", "Disabled"]),
        "levels": pick([[], ["Node"], ["SubZone", "Region"]]),
        "rampUp": pick(DURATIONS),
        "balanced": pick([{"maxRequestsPerEndpoint": 1}, {"demand": {"zone-a": 9, "other": 1}}]),
        "failover": {"belowReadyPercent": pick([0, 100])},
        "overprovisioningFactor": pick([1, 10**6]),
        "healthCheck": {"active": check, "passive": passive},
        "retry": retry | {"attempts": pick([0, 32])},
        "connectTimeout": pick(DURATIONS),
        "loadBalancer": {"type": pick(["ConsistentHash", "LeastRequest"]), "cookie": "%"},
    }
    return policy(kind, target, **dict(chance.sample(sorted(fields.items()), 4)))


def mixture(name, refs, chance):
    pick = chance.choice

    def listed():
        return [
            ref | {"weight": pick([0, 1, 10**6]), "failover": chance.random() < 0.4}
            for ref in chance.choices(refs, k=chance.randint(1, 4))
        ]

    mirror = filter_("RequestMirror", backendRef=pick(refs))
    rules = [rule(*listed(), filters=pick([[], [mirror]])) for _ in range(2)]
    route = pick([http_route, grpc_route])(name, *rules, hostnames=[f"{name}.test"])
    yield annotated(route, ", ".join(ref["name"] for ref in chance.sample(refs, 3)))
    if chance.random() < 0.7:
        yield odd_policy(route["kind"], name, chance)
    if chance.random() < 0.4:
        http = pick([None, {}, {"pathPrefix": "/%(", "headersToBackend": ["host", "%"]}])
        authorization = {"backendRefs": listed(), "http": http, "timeout": pick(DURATIONS)}
        sections = {"authorization": authorization, "processing": {"backendRefs": listed()}}
        yield callout_policy(route["kind"], name, name, **sections)


def test_no_mixture_gets_a_configuration_rejected_or_breaks_a_page(tmp_path, pods):
    chance = random.Random(0)
    objects, refs = some_backends(pods, tmp_path / "socket")
    objects += (each for i in range(40) for each in mixture(f"mix-{i}", refs, chance))
    objects += (odd_policy("Service", name, chance) for name in ("sticky", "secure"))
    objects += (odd_policy("Backend", name, chance) for name in ("ips", "host", "all"))
    objects += (gateway(), http_route("good", rule("plain"), hostnames=["good.example"]))
    with (
        Server(tmp_path, *objects) as server,
        Envoy(server.address, gateway="shop/edge", zone="zone-a") as envoy,
    ):
        assert not envoy.rejections(), envoy.log()
        assert wait_for_answer(envoy.url(PORT), headers={"Host": "good.example"}).pod == "a"
        rows = json.loads(server.get("/page/overview?limit=500")[1])["backends"]["rows"]
        assert len({route for row in rows for route in row["routes"]}) > 40
        paths = ["/routes", "/routes/zone-a", "/metrics", "/explain?zone=zone-a&xds=1"]
        paths += (
            f"/page/backend?{urlencode({k: row[k] for k in ('gateway', 'name')})}" for row in rows
        )
        assert {server.get(path)[0] for path in paths} == {200}
        assert "Traceback" not in server.log


def test_the_name_of_a_missing_primary_can_be_any_text(stage, pods):
    spare = pods.add("spare", "zone-a")
    refs = [backend_ref("a\r\n#b"), backend_ref("spare", failover=True, weight=0)]
    answer = stage.serve(
        *service_of("spare", [spare]),
        http_route("web", rule(*refs)),
        policy("HTTPRoute", "web", healthCheck={"active": {"type": "HTTP"}}),
        callout_policy("HTTPRoute", "web", processing={"backendRefs": refs, "failOpen": True}),
    )
    assert answer.pod == "spare"


def test_requests_to_a_host_name_are_counted(stage, pods):
    pod = pods.add("far", address="127.0.0.1", port=0)
    stage.serve(backend("far", fqdn("localhost", pod.port)), route("web", to_backend("far")))
    label = f"backend/{stage.namespace}/far"
    with Traffic(stage.url):
        eventually(lambda: stage.server.metric("zonewise_requests_total", backend=label))


def test_a_rules_retry_reaches_the_backup_though_a_policy_turns_other_retries_off(stage, pods):
    web, spare = pods.add("web", "zone-a"), pods.add("spare", "zone-a")
    web.fail(500)
    backup = backend_ref("spare", failover=True, weight=0)
    answer = stage.serve(
        *service_of("web", [web]),
        *service_of("spare", [spare]),
        http_route("web", rule("web", backup, retry={"codes": [500], "attempts": 1})),
        policy("Service", "web", retry={"attempts": 0}),
    )
    assert (answer.status, answer.pod, len(web.seen)) == (200, "spare", 1)
