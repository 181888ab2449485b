"""The configuration, the status, the problems and the page give one answer about a route."""

import pytest

from tests.support.gateways import EDGE, envoy_routes, graph, http, http_route, rule, status
from tests.support.guards import denying
from tests.support.objects import gateway, service
from xds.model.ref import Ref
from xds.monitor.failing_routes import failing_route
from xds.status.problems import all_problems

WEB = Ref("HTTPRoute", "shop", "web")
ROUTE = http_route("web", rule("web"))
OTHER = http("third", hostname="other.test", allowedRoutes={"kinds": [{"kind": "GRPCRoute"}]})
ELSEWHERE = {"name": "edge", "sectionName": "other"}


@pytest.mark.parametrize(
    ("objects", "cause", "words"),
    [
        (
            [gateway(), http_route("web", rule("web"), parentRefs=[ELSEWHERE])],
            "detached",
            "section",
        ),
        ([gateway(), ROUTE, denying("HTTPRoute", "web")], "closed", "restricts access"),
        ([gateway(), ROUTE, denying("Gateway", "edge")], "closed", "restricts access"),
        ([gateway(listeners=[http(), http("twin"), OTHER]), ROUTE], "listener", "spec.listeners"),
        ([gateway(), http_route("web", rule("web", filters=[{"type": "New"}]))], "rule", "'New'"),
    ],
)
def test_a_route_that_is_not_served_has_one_reason_everywhere(objects, cause, words):
    view = graph(service("web"), *objects)
    assert not any(each.route for routes in envoy_routes(view).values() for each in routes)
    accepted = status(view, "HTTPRoute", "web")["parents"][0]["conditions"][0]
    assert (accepted["type"], accepted["status"]) == ("Accepted", "False")
    assert words in accepted["message"]
    shown = failing_route(view, WEB, EDGE)
    assert (shown.cause, accepted["message"] in shown.reason) == (cause, True)
    assert any(str(problem).endswith(accepted["message"]) for problem in all_problems(view))


def test_a_route_is_served_if_one_of_its_parents_takes_it():
    route = http_route("web", rule("web"), parentRefs=[ELSEWHERE, {"name": "edge"}])
    view = graph(gateway(), service("web"), route)
    parents = status(view, "HTTPRoute", "web")["parents"]
    assert [each["conditions"][0]["status"] for each in parents] == ["False", "True"]
    assert envoy_routes(view)["*"][0].route
    assert failing_route(view, WEB, EDGE) is None
