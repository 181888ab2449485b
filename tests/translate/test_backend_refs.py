"""From the backendRefs of a rule to primaries, backups and the names of clusters."""

import re

import pytest

from tests.support.gateways import (
    EDGE,
    annotated,
    backup,
    cluster_of,
    envoy_routes,
    grant,
    graph,
    http_route,
    problems,
    route_verdicts,
    rule,
    set_header,
)
from tests.support.objects import backend_ref, gateway, manifest, policy, service
from xds.model.ref import Ref
from xds.translate.routes.upstreams import find_upstream, gateway_upstreams

WEB = "http/shop/web:80"
H2C = [{"port": 80, "appProtocol": "kubernetes.io/h2c"}]


def serve(*rules, backups=None, more=(), **settings):
    route = http_route("web", *rules)
    services = [service(name) for name in ("web", "canary", "dr", "dr2", "sorry")]
    services += [service("h2", ports=H2C), service("far", "elsewhere")]
    route = annotated(route, backups) if backups else route
    return graph(gateway(), *services, route, *more, **settings)


def tiers(view):
    """The names of each primary's backups, tier by tier."""
    upstreams = (find_upstream(view, EDGE, name) for name in gateway_upstreams(view, EDGE))
    return {
        each.primary.ref.name: [[b.name.ref.name for b in tier] for tier in each.backups or ()]
        for each in upstreams
    }


def idle(name, **fields):
    return backend_ref(name, weight=0, **fields)


def test_flagged_backups_share_a_tier_and_annotated_ones_follow_in_order():
    view = serve(
        rule("web", idle("sorry"), idle("canary"), backup("dr"), backup("dr2")),
        backups=" shop/canary,sorry, ",
    )
    assert tiers(view) == {"web": [["dr", "dr2"], ["canary"], ["sorry"]]}
    assert not problems(view)


def test_each_primary_keeps_its_weight_and_has_every_backup():
    view = serve(rule(backend_ref("web", weight=9), "canary", backup("dr")))
    assert tiers(view) == {"web": [["dr"]], "canary": [["dr"]]}
    (route,) = envoy_routes(view)["*"]
    assert [cluster.weight for cluster in route.route.weighted_clusters.clusters] == [9, 1]


def test_a_missing_primary_is_served_by_a_valid_backup():
    view = serve(rule("gone", backup("dr")))
    assert tiers(view) == {"gone": [["dr"]]}
    assert route_verdicts(view)["ResolvedRefs"] == (False, "BackendNotFound")


def test_a_missing_primary_is_served_by_the_backups_of_its_policy():
    own = policy("Service", "gone", failover={"backendRefs": [backend_ref("dr")]})
    (route,) = envoy_routes(serve(rule("gone"), more=[own]))["*"]
    assert route.route.cluster == "http/shop/gone:80#by-attempt-17-10"


@pytest.mark.parametrize(
    ("refs", "reason"),
    [
        (["gone"], "BackendNotFound"),
        (["gone", backup("gone-too")], "BackendNotFound"),
        ([backend_ref("far", namespace="elsewhere"), backup("dr")], "RefNotPermitted"),
        ([backend_ref("web", kind="Bucket"), backup("dr")], "InvalidKind"),
    ],
)
def test_an_invalid_primary_answers_500(refs, reason):
    view = serve(rule(*refs))
    (route,) = envoy_routes(view)["*"]
    assert route.direct_response.status == 500
    assert route_verdicts(view) == {"Accepted": (True, "Accepted"), "ResolvedRefs": (False, reason)}


@pytest.mark.parametrize(
    ("unfit", "reason"),
    [
        (backup("gone"), "BackendNotFound"),
        (backup("far", namespace="elsewhere"), "RefNotPermitted"),
        (backup("h2"), "UnsupportedProtocol"),
        (backup("dr2", filters=[set_header("x", "other")]), "IncompatibleFilters"),
    ],
)
def test_an_unfit_backup_is_left_out_and_reported(unfit, reason):
    same = [set_header("x", "y")]
    view = serve(rule(backend_ref("web", filters=same), unfit, backup("dr", filters=same)))
    assert tiers(view) == {"web": [["dr"]]}
    assert route_verdicts(view)["ResolvedRefs"] == (False, reason)
    (problem,) = problems(view)
    assert "spec.rules[0].backendRefs[1]" in problem


def test_a_refused_fallback_backend_is_still_no_primary():
    spec = {"fallback": True, "endpoints": [{"ip": {"address": "192.0.2.1", "port": 80}}]}
    theirs = manifest("gateway.envoyproxy.io/v1alpha1", "Backend", "spare", spec=spec)
    ref = {"group": "gateway.envoyproxy.io", "kind": "Backend", "name": "spare"}
    view = serve(rule("web", ref), more=[theirs], live_cluster=True)
    (route,) = envoy_routes(view)["*"]
    assert route.route.cluster == cluster_of(view, "web", "web")
    assert route_verdicts(view)["ResolvedRefs"][0] is False


def test_a_grant_lets_a_backup_be_in_another_namespace():
    view = serve(
        rule("web", idle("far", namespace="elsewhere")),
        backups="elsewhere/far",
        more=[grant("elsewhere", "HTTPRoute", "Service")],
    )
    assert tiers(view) == {"web": [["far"]]}


def test_a_rule_of_backups_only_serves_them():
    view = serve(rule(backup("gone"), idle("dr"), idle("sorry")), backups="dr, sorry")
    assert tiers(view) == {"dr": [["sorry"]]}
    assert "warning: HTTPRoute shop/web: spec.rules[0].backendRefs: every" in problems(view)[1]


@pytest.mark.parametrize(
    ("view", "said"),
    [
        (lambda: serve(rule("web", backup("dr", weight=1))), "warning: .*weight: a backup should"),
        (lambda: serve(rule("web", "dr"), backups="dr"), "warning: .*weight: a backup should"),
        (lambda: serve(rule("web"), backups="dr"), "error: .*'dr' matches no backendRef"),
        (
            lambda: serve(rule("own"), more=[service("own", internalTrafficPolicy="Local")]),
            "warning: .*Service shop/own has internalTrafficPolicy: Local",
        ),
        (
            lambda: serve(rule("gone"), service_filter="--selector team=a"),
            "error: .*does not exist; it may be hidden by --selector team=a",
        ),
    ],
)
def test_likely_mistakes_are_reported(view, said):
    (problem,) = problems(view())
    assert re.match(said, problem)


def test_a_name_outlasts_edits_that_mean_the_same_backends():
    for rules in [
        [rule("web")],
        [rule("canary", path="/new"), rule(backend_ref("web", weight=7), "canary")],
        [rule("web", retry={"attempts": 2}, timeouts={"request": "1s"})],
    ]:
        assert WEB in gateway_upstreams(serve(*rules), EDGE)


def test_a_name_outlasts_a_backup_that_comes_and_goes():
    rules = [rule("web", backup("later"))]
    before, after = serve(*rules), serve(*rules, more=[service("later")])
    assert (tiers(before), tiers(after)) == ({"web": []}, {"web": [["later"]]})
    assert gateway_upstreams(before, EDGE) == gateway_upstreams(after, EDGE)


def test_a_suffix_tells_apart_only_different_backups():
    def names(*rules):
        return gateway_upstreams(serve(*rules), EDGE)

    rules = [rule("web"), rule("web", backup("dr")), rule("web", backup("dr"), backup("dr2"))]
    assert len(names(*rules)) == 3
    assert WEB in names(*rules)
    assert names(*rules) == names(*reversed(rules), *rules)
    assert len(names(*rules, rule("web", backup("dr", weight=2), backup("dr2")))) == 4


@pytest.mark.parametrize("name", ["a/b", "a:1", "a~1", "a#1", "a%2Fb", "\u00e9 "])
def test_any_name_of_a_missing_primary_finds_its_upstream(name):
    view = serve(rule(name, backup("dr")), rule(backend_ref("web", namespace=name), backup("dr")))
    assert tiers(view) == {name: [["dr"]]}


def test_a_gateway_finds_only_the_upstreams_of_its_own_routes():
    view = serve(rule("web"), more=[gateway("other")])
    assert find_upstream(view, EDGE, WEB).primary.ref.name == "web"
    assert find_upstream(view, Ref("Gateway", "shop", "other"), WEB) is None
    assert find_upstream(view, EDGE, "http/shop") is None
