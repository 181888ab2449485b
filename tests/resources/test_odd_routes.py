"""However odd its routes are, a real Envoy accepts a Gateway's configuration."""

import random

from tests.support.envoy import Envoy
from tests.support.gateways import PORT, backend, filter_, grpc_route, http_route, rule
from tests.support.objects import backend_ref, gateway
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.traffic import wait_for_answer

PATHS = [
    "/",
    "/a",
    "/a/",
    "//",
    "/a.b+c(d)",
    "/%41",
    "/%",
    "a",
    "",
    "/a?b",
    "/a#b",
    "/é",
    "/" + "x" * 1023,
]
PATTERNS = [
    ".*",
    "",
    "(",
    "a{1001}",
    r"\pL{9}",
    r"\w{90}",
    "[a-f]{85}",
    r"\Qa",
    "(?i)é",
    r"(a)\1",
    r"\C",
    "^a|b$",
]
NAMES = ["x-a", "X-A", "content-length", "x" * 256, "%", "x-b", "x-c", "host", ":path", "", "a b"]
VALUES = [
    "v",
    "",
    " ",
    "%",
    "%(",
    "%DYNAMIC_METADATA([)%",
    "\t",
    "😀" * 4096,
    "%" * 4096,
    "\0",
    "a\nb",
]
HOSTS = ["a.test", "*.test", "b.a.test", "test", "1.2.3.4", "*", "A.test", "a.test:80", "a.*.test"]
DURATIONS = ["0s", "1ms", "1s", "99999h99999h99999h99999h"]


def odd_route(name, chance):
    pick = chance.choice

    def some(make, most=2):
        return [make() for _ in range(chance.randint(0, most))]

    def condition():
        if chance.random() < 0.5:
            return {"name": pick(NAMES), "value": pick(VALUES)}
        return {"name": pick(NAMES), "type": "RegularExpression", "value": pick(PATTERNS)}

    def path_edit():
        whole = {"type": "ReplaceFullPath", "replaceFullPath": pick(PATHS)}
        return pick([whole, {"type": "ReplacePrefixMatch", "replacePrefixMatch": pick(PATHS)}])

    def a_filter():
        headers = {pick(["set", "add"]): [{"name": pick(NAMES), "value": pick(VALUES)}]}
        origin = pick(["*", "https://*", "http://*." + "a" * 240, "https://a.test:443", "("])
        fraction = {"numerator": pick([0, 1, 9]), "denominator": pick([1, 7, 2**31 - 1])}
        return pick(
            [
                filter_("RequestHeaderModifier", **headers),
                filter_("ResponseHeaderModifier", **headers, remove=some(lambda: pick(NAMES), 1)),
                filter_("URLRewrite", hostname=pick(["", *HOSTS]), path=path_edit()),
                filter_("RequestRedirect", hostname=pick(["", *HOSTS]), path=path_edit()),
                filter_("RequestMirror", backendRef=backend_ref("web"), fraction=fraction),
                filter_("CORS", allowOrigins=[origin], allowHeaders=[pick(NAMES)]),
            ]
        )

    def ref():
        weight, failover = pick([0, 1, 10**6]), chance.random() < 0.2
        return backend_ref(
            pick(["web", "web", "gone"]),
            weight=weight,
            failover=failover,
            filters=some(a_filter, 1),
        )

    def http_match():
        regex = {"type": "RegularExpression", "value": pick(PATTERNS)}
        path = pick([regex, {"type": "Exact", "value": pick(PATHS)}, {"value": pick(PATHS)}, {}])
        return {"path": path, pick(["headers", "queryParams"]): some(condition, 1)}

    def http_rule():
        retry = {
            "attempts": pick([0, 2**31 - 1]),
            "backoff": pick(DURATIONS),
            "codes": some(lambda: 503),
        }
        timeouts = {pick(["request", "backendRequest"]): pick(DURATIONS)}
        fields = pick([{}, {"retry": retry}]) | {"timeouts": timeouts, "name": pick(VALUES)[:9]}
        return rule(*some(ref, 3), matches=some(http_match), filters=some(a_filter, 1), **fields)

    def grpc_rule():
        parts = {part: pick([*PATTERNS, "a.B", "C"]) for part in ("service", "method")}
        return rule(
            *some(ref), match={"method": {"type": pick(["Exact", "RegularExpression"]), **parts}}
        )

    make, make_rule = pick([(http_route, http_rule)] * 4 + [(grpc_route, grpc_rule)])
    return make(
        name,
        *(make_rule() for _ in range(4)),
        hostnames=some(lambda: pick(HOSTS[:5]), 1) + some(lambda: pick(HOSTS), 1),
    )


def test_odd_routes_never_get_a_configuration_rejected(tmp_path):
    chance = random.Random(0)
    odd = [odd_route(f"odd-{i}", chance) for i in range(150)]
    good = http_route("good", rule("web"), hostnames=["good.example"])
    with (
        Pods() as pods,
        Server(tmp_path, gateway(), *backend("web", pods.add("a")), good, *odd) as server,
        Envoy(server.address, gateway="shop/edge") as envoy,
    ):
        assert not envoy.rejections(), envoy.log()
        assert wait_for_answer(envoy.url(PORT), headers={"Host": "good.example"}).pod == "a"
        (dump,) = envoy.config_dump("resource=dynamic_route_configs")["configs"]
        hosts = dump["route_config"]["virtual_hosts"]
        assert len({route["name"].split("/")[2] for h in hosts for route in h["routes"]}) > 100
        assert "Traceback" not in server.log
