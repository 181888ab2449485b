"""What other projects' policies and the annotations close, in each way that they attach."""

from copy import deepcopy

import pytest

from tests.support.gateways import (
    envoy_routes,
    graph,
    http,
    http_route,
    https,
    route_verdicts,
    rule,
    status,
    verdicts,
)
from tests.support.guards import (
    DENY,
    authorizing,
    denying,
    foreign,
    ignoring,
    requiring,
    target,
    with_metadata,
)
from tests.support.objects import GATEWAY_API, changes, gateway, manifest, service
from xds.status.problems import all_problems

EDGE = with_metadata(
    gateway(listeners=[http("a", hostname="a.test"), http("b", hostname="b.test")]),
    labels={"tier": "edge"},
)
ADMIN = with_metadata(
    http_route(
        "admin", rule("web", path="/admin", name="write"), rule("web", path="/read", name="read")
    ),
    labels={"access": "staff"},
)
REST = (http_route("web", rule("web")), service("web"), service("auth"))

ON_EDGE, ON_ADMIN = [target("Gateway", "edge")], [target("HTTPRoute", "admin")]
STAFF = {"kind": "HTTPRoute", "matchLabels": {"access": "staff"}}
EVERYWHERE = STAFF | {"namespaces": {"from": "All"}}
CONSENT = manifest(
    GATEWAY_API,
    "ReferenceGrant",
    "consent",
    spec={
        "from": [{"group": "gateway.envoyproxy.io", "kind": "SecurityPolicy", "namespace": "sec"}],
        "to": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute"}],
    },
)
BY_NAME = {"matchLabels": {"gateway.networking.k8s.io/gateway-name": "edge"}}
CANONICAL_NAME = "service.istio.io/canonical-name"
DRY_RUN = {"istio.io/dry-run": "true"}
RBAC_PATCH = [{"patch": {"value": {"name": "envoy.filters.http.rbac"}}}]

NOTHING, ALL = set(), {"a.test", "b.test"}
ROUTE = {f"{host}{path}" for host in ALL for path in ("/admin", "/read")}
RULE = {f"{host}/admin" for host in ALL}


def istio_selecting(labels, **fields):
    return foreign("AuthorizationPolicy", selector={"matchLabels": labels}, **fields)


def closed(view):
    """Each hostname and path that answers 403."""
    return {
        host + (route.match.path_separated_prefix or "")
        for host, routes in envoy_routes(view).items()
        for route in routes
        if route.direct_response and route.direct_response.status == 403
    }


def scene(*objects, edge=EDGE, admin=ADMIN, **settings):
    return graph(edge, admin, *REST, *objects, **settings)


def messages(view, severity):
    return [str(each) for each in all_problems(view) if each.severity == severity]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([denying("HTTPRoute", "admin")], ROUTE),
        ([denying("HttpRoute", "admin")], ROUTE),
        ([denying("HTTPRoute", "admin", sectionName="write")], RULE),
        ([denying("Gateway", "edge")], ALL),
        ([denying("Gateway", "edge", sectionName="b")], {"b.test"}),
        ([foreign("SecurityPolicy", targetRef=ON_ADMIN[0], jwt={})], ROUTE),
        ([foreign("SecurityPolicy", targetRefs=ON_ADMIN, authorisation=None)], ROUTE),
        ([foreign("SecurityPolicy", targetRefs=ON_ADMIN) | DENY], ROUTE),
        ([foreign("SecurityPolicy", targetSelectors=[STAFF], **DENY)], ROUTE),
        (
            [
                foreign("SecurityPolicy", namespace="sec", targetSelectors=[EVERYWHERE], **DENY),
                CONSENT,
            ],
            ROUTE,
        ),
        ([foreign("ClientTrafficPolicy", targetRefs=ON_EDGE, tls={"clientValidation": {}})], ALL),
        ([foreign("EnvoyExtensionPolicy", targetRefs=ON_ADMIN, wasm=[{"name": "waf"}])], ROUTE),
        (
            [
                foreign(
                    "EnvoyPatchPolicy",
                    targetRef=target("GatewayClass", "zonewise"),
                    jsonPatches=RBAC_PATCH,
                )
            ],
            ALL,
        ),
        ([foreign("AuthorizationPolicy")], ALL),
        ([foreign("AuthorizationPolicy", namespace="istio-system")], ALL),
        ([foreign("AuthorizationPolicy", targetRefs=ON_EDGE, action="CUSTOM", rules=[{}])], ALL),
        ([foreign("AuthorizationPolicy", selector=BY_NAME, action="DENY", rules=[{}])], ALL),
        (
            [
                foreign(
                    "RequestAuthentication",
                    selector={"matchLabels": {"tier": "edge"}},
                    jwtRules=[{}],
                )
            ],
            ALL,
        ),
        ([istio_selecting({CANONICAL_NAME: "edge-istio"})], ALL),
        ([istio_selecting({"istio": "ingressgateway"}, namespace="istio-system")], ALL),
        ([istio_selecting({"app": "istio-ingressgateway"}, namespace="istio-system")], ALL),
        ([foreign("RequestAuthentication", annotations=DRY_RUN, jwtRules=[{}])], ALL),
        ([foreign("WasmPlugin", annotations=DRY_RUN, phase="AUTHZ")], ALL),
        (
            [foreign("AgentgatewayPolicy", targetRefs=ON_ADMIN, traffic={"directResponse": {}})],
            ROUTE,
        ),
        ([foreign("WasmPlugin", targetRefs=ON_EDGE, phase="AUTHN")], ALL),
        (
            [
                foreign(
                    "EnvoyFilter",
                    workloadSelector={"labels": {"tier": "edge"}},
                    configPatches=RBAC_PATCH,
                )
            ],
            ALL,
        ),
        ([foreign("TrafficPolicy", targetRefs=ON_ADMIN, extAuth={"extensionRef": {}})], ROUTE),
        (
            [foreign("TrafficPolicy", targetSelectors=[STAFF | {"sectionName": "write"}], acl={})],
            RULE,
        ),
        (
            [
                foreign(
                    "TrafficPolicy", namespace="kgateway-system", targetSelectors=[STAFF], rbac={}
                )
            ],
            ROUTE,
        ),
        (
            [foreign("ListenerPolicy", targetRefs=ON_EDGE, perPort=[{"listener": {"rbac": {}}}])],
            ALL,
        ),
        (
            [foreign("AgentgatewayPolicy", targetRefs=ON_ADMIN, traffic={"jwtAuthentication": {}})],
            ROUTE,
        ),
    ],
)
def test_a_policy_that_restricts_access_closes_its_target_until_that_ignores_it(objects, expected):
    kind = objects[0]["kind"]
    view = scene(*objects)
    assert closed(view) == expected
    (error,) = messages(view, "error")
    assert f"{kind}/theirs" in error

    listed = f"Other/one, {kind}/theirs"
    view.apply(changes(ignoring(EDGE, listed), ignoring(ADMIN, listed)))
    assert (closed(view), all_problems(view)) == (NOTHING, ())


@pytest.mark.parametrize(
    "policy",
    [
        denying("HTTPRoute", "other"),
        denying("GRPCRoute", "admin"),
        denying("HTTPRoute", "admin", sectionName="missing"),
        with_metadata(denying("HTTPRoute", "admin", namespace="shop"), namespace="tenant"),
        foreign("SecurityPolicy", namespace="sec", targetSelectors=[EVERYWHERE], **DENY),
        foreign("TrafficPolicy", namespace="tenant", targetSelectors=[STAFF], rbac={}),
        foreign("AuthorizationPolicy", namespace="tenant"),
        foreign(
            "AuthorizationPolicy",
            namespace="tenant",
            targetRefs=[target("GatewayClass", "zonewise")],
        ),
        istio_selecting({"app": "edge"}),
        istio_selecting({CANONICAL_NAME: "web"}),
        istio_selecting({"istio": "egressgateway"}, namespace="istio-system"),
        istio_selecting({"istio": "ingressgateway"}, namespace="tenant"),
        foreign("AuthorizationPolicy", targetRefs=[{"kind": "Service", "name": "web"}]),
        foreign("AuthorizationPolicy") | {"apiVersion": "policy.linkerd.io/v1alpha1"},
    ],
)
def test_a_policy_that_attaches_elsewhere_does_nothing(policy):
    view = scene(policy)
    assert (closed(view), all_problems(view)) == (NOTHING, ())


@pytest.mark.parametrize(
    ("policy", "advice"),
    [
        (foreign("BackendTrafficPolicy", targetRefs=ON_ADMIN, rateLimit={}), "CalloutPolicy"),
        (foreign("BackendTrafficPolicy", targetRefs=ON_EDGE, timeout={}), "a rule's timeouts"),
        (foreign("SecurityPolicy", targetRefs=ON_ADMIN, cors={}), "a rule's filters"),
        (
            foreign(
                "ClientTrafficPolicy",
                targetRefs=ON_EDGE,
                tls={"clientValidation": {"optional": True}},
            ),
            "ClientPolicy",
        ),
        (
            foreign("EnvoyExtensionPolicy", targetRefs=ON_EDGE, extProc=[{"failOpen": True}]),
            "processing",
        ),
        (foreign("TrafficPolicy", targetRefs=ON_ADMIN, extAuth={"disable": {}}), "not enforced"),
        (foreign("AuthorizationPolicy", rules=[{}]), "not enforced"),
        (foreign("AuthorizationPolicy", action="AUDIT"), "not enforced"),
        (foreign("AuthorizationPolicy", annotations=DRY_RUN), "not enforced"),
        (foreign("Telemetry", tracing=[]), "accessLog and tracing"),
    ],
)
def test_any_other_policy_is_a_warning_that_names_our_equivalent(policy, advice):
    view = scene(policy)
    assert (closed(view), messages(view, "error")) == (NOTHING, [])
    (warning,) = messages(view, "warning")
    assert f"{policy['kind']} shop/theirs" in warning
    assert advice in warning


def old_gateway(**spec):
    listeners = [https("staff", 443, hostname="*.test"), https("other", 8443, hostname="b.example")]
    spec = {"gatewayClassName": "istio", "listeners": listeners, **spec}
    return manifest(GATEWAY_API, "Gateway", "old", spec=spec)


def on_both(**parent):
    both = deepcopy(ADMIN)
    both["spec"] |= {"parentRefs": [{"name": "edge"}, {"name": "old", **parent}]}
    both["spec"]["hostnames"] = sorted(ALL)
    return both


CERTIFICATES = {"frontend": {"default": {"validation": {"caCertificateRefs": [{"name": "ca"}]}}}}
OLD_SET = manifest(
    GATEWAY_API, "ListenerSet", "old", spec={"parentRef": {"name": "old"}, "listeners": [http()]}
)


@pytest.mark.parametrize(
    ("objects", "parent"),
    [
        ([denying("Gateway", "old")], {}),
        ([denying("Gateway", "old", sectionName="staff")], {}),
        ([denying("Gateway", "old", sectionName="staff"), old_gateway()], {}),
        ([denying("Gateway", "old"), old_gateway(), OLD_SET], {"kind": "ListenerSet"}),
        ([denying("ListenerSet", "old"), old_gateway(), OLD_SET], {"kind": "ListenerSet"}),
        ([istio_selecting({CANONICAL_NAME: "old-istio"}), old_gateway()], {}),
        ([old_gateway(tls=CERTIFICATES)], {}),
    ],
)
def test_what_protects_a_route_on_another_gateway_closes_it_on_ours(objects, parent):
    both = on_both(**parent)
    listed = f"{objects[0]['kind']}/{objects[0]['metadata']['name']}"
    view = scene(*objects, admin=both, live_cluster=True)
    assert closed(view) == ROUTE
    assert route_verdicts(view, "admin")["Accepted"] == (False, "PolicyNotEnforced")
    (error,) = messages(view, "error")
    assert listed in error
    for opening in (
        [authorizing("HTTPRoute", "admin")],
        [authorizing("Gateway", "edge")],
        [ignoring(both, listed)],
        [ignoring(EDGE, listed)],
    ):
        view = scene(*objects, admin=both, live_cluster=True)
        view.apply(changes(*opening))
        assert closed(view) == NOTHING


@pytest.mark.parametrize(
    ("objects", "parent"),
    [
        ([denying("Gateway", "old", sectionName="other"), old_gateway()], {}),
        ([denying("Gateway", "old", sectionName="staff")], {"sectionName": "public"}),
        ([denying("Gateway", "old"), old_gateway()], {"port": 1}),
        ([foreign("SecurityPolicy", targetRefs=[target("Gateway", "old")], cors={})], {}),
    ],
)
def test_a_policy_that_does_not_protect_the_route_there_closes_nothing(objects, parent):
    assert closed(scene(*objects, admin=on_both(**parent), live_cluster=True)) == NOTHING


def test_a_policy_on_pods_deployed_by_hand_closes_the_gateway_that_names_their_service():
    policy = istio_selecting({"istio": "public"}, namespace="ingress")
    assert closed(scene(policy)) == NOTHING
    edge = deepcopy(EDGE)
    edge["spec"]["addresses"] = [{"type": "Hostname", "value": "istio-public.ingress.svc"}]
    assert closed(scene(policy, edge=edge)) == ALL


@pytest.mark.parametrize(("count", "expected"), [(3, NOTHING), (4, ROUTE)])
def test_more_authorizers_than_can_be_asked_close_their_target(count, expected):
    one = authorizing("HTTPRoute", "admin")
    view = scene(*(with_metadata(one, name=f"p{n}") for n in range(count)))
    assert closed(view) == expected
    assert len(all_problems(view)) == bool(expected)


@pytest.mark.parametrize(
    ("guarded", "authorized", "expected"),
    [
        (("HTTPRoute", "admin"), ("HTTPRoute", "admin"), NOTHING),
        (("HTTPRoute", "admin"), ("Gateway", "edge"), NOTHING),
        (("HTTPRoute", "admin"), ("HTTPRoute", "web"), ROUTE),
        (("Gateway", "edge"), ("Gateway", "edge"), NOTHING),
        (("Gateway", "edge"), ("HTTPRoute", "admin"), ALL),
    ],
)
def test_an_authorizer_opens_what_it_checks(guarded, authorized, expected):
    marked = {"edge": requiring(EDGE)} if "edge" in guarded else {"admin": requiring(ADMIN)}
    assert closed(scene(denying(*guarded), authorizing(*authorized))) == expected
    assert closed(scene(authorizing(*authorized), **marked)) == expected


def test_a_route_cannot_ignore_its_gateways_policy():
    lifting = ignoring(ADMIN, "SecurityPolicy/theirs")
    assert closed(scene(denying("Gateway", "edge"), admin=lifting)) == ALL


@pytest.mark.parametrize(
    ("metadata", "expected", "errors"),
    [
        ({"annotations": {"zonewise.dev/requires-authorization": "false"}}, NOTHING, 0),
        ({"annotations": {"zonewise.dev/requires-authorization": True}}, ROUTE, 1),
        ({"annotations": {"zonewise.dev/requires-authorization": "yes"}}, ROUTE, 2),
        ({"annotations": {"zonewise.io/require-authorisation": "true"}}, ROUTE, 2),
        ({"labels": {"zonewise.dev/requires-authorization": "true"}}, ROUTE, 2),
        ({"annotations": {"zonewise.dev/ignore-policies": "theirs"}}, NOTHING, 1),
    ],
)
def test_only_false_says_that_no_authorization_is_required(metadata, expected, errors):
    view = scene(admin=with_metadata(ADMIN, **metadata))
    assert (closed(view), len(messages(view, "error"))) == (expected, errors)


@pytest.mark.parametrize(("key", "errors"), [("provision", 0), ("ignore-policy", 1)])
def test_a_gateways_annotations_are_checked_for_spelling(key, errors):
    edge = with_metadata(EDGE, annotations={f"zonewise.dev/{key}": "false"})
    assert len(messages(scene(edge=edge), "error")) == errors


def test_status_accepts_nothing_that_is_closed():
    assert route_verdicts(scene(denying("HTTPRoute", "admin")), "admin")["Accepted"] == (
        False,
        "PolicyNotEnforced",
    )
    partly = route_verdicts(scene(denying("HTTPRoute", "admin", sectionName="read")), "admin")
    assert (partly["Accepted"][0], partly["PartiallyInvalid"][0]) == (True, True)

    one = status(scene(denying("Gateway", "edge", sectionName="b")), "Gateway", "edge")
    assert [verdicts(each)["Accepted"][0] for each in (one, *one["listeners"])] == [
        True,
        True,
        False,
    ]
    view = scene(edge=requiring(EDGE))
    refused = (False, "AuthorizationRequired")
    assert verdicts(status(view, "Gateway", "edge"))["Accepted"] == refused
    assert route_verdicts(view)["Accepted"] == refused


@pytest.mark.parametrize(
    ("others", "listed", "served"),
    [
        ([], "", False),
        ([], "TrafficPolicy/theirs", True),
        ([foreign("TrafficPolicy", basicAuth={})], "", False),
        ([foreign("TrafficPolicy", basicAuth={}), authorizing("Gateway", "edge")], "", True),
        ([foreign("TrafficPolicy", rateLimit={})], "", True),
    ],
)
def test_a_policy_in_a_filter_closes_its_rule_in_the_same_way(others, listed, served):
    ref = {"group": "gateway.kgateway.dev", "kind": "TrafficPolicy", "name": "theirs"}
    filters = [{"type": "ExtensionRef", "extensionRef": ref}]
    admin = ignoring(http_route("admin", rule("web", path="/admin", filters=filters)), listed)
    assert bool(envoy_routes(scene(*others, admin=admin))["a.test"][0].route) == served


def test_selectors_do_not_multiply_problems():
    many = [foreign("SecurityPolicy", f"p{n}", targetSelectors=[STAFF], **DENY) for n in range(50)]
    assert len(messages(scene(*many), "error")) == 8
