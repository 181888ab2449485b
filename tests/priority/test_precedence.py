import pytest

from tests.support.objects import changes, policy, service
from xds.graph.graph import Graph
from xds.model.location import Level
from xds.model.policy import Mode
from xds.model.ref import Ref
from xds.model.settings import Settings
from xds.translate.policies.locality import effective_policy

TOPOLOGY_MODE = "service.kubernetes.io/topology-mode"
OLD_HINTS = "service.kubernetes.io/topology-aware-hints"
WEB, ROUTE, EDGE = (
    Ref(k, "shop", n) for k, n in (("Service", "web"), ("HTTPRoute", "r"), ("Gateway", "edge"))
)


def effective(*objects, **settings):
    return Graph(Settings(**settings), changes(*objects)).derive(effective_policy, WEB, ROUTE, EDGE)


def created(manifest, year):
    manifest["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return manifest


def test_each_field_comes_from_the_first_that_sets_it():
    found = effective(
        policy("HTTPRoute", "r", minEndpoints=2),
        policy("Service", "web", minEndpoints=3, minReadyPercent=0, balanced={"demand": {"a": 1}}),
        service("web", trafficDistribution="PreferSameNode"),
        policy(
            "Gateway",
            "edge",
            mode="Disabled",
            levels=["Region"],
            minReadyPercent=90,
            rampUp="1m30s",
            balanced={"tolerancePercent": 0},
        ),
        min_endpoints=7,
    )
    assert (found.min_endpoints, found.min_ready_percent, found.ramp_up) == (2, 0, 90)
    assert (found.mode, found.levels) == (Mode.PREFER_ZONE, (Level.NODE, Level.ZONE, Level.REGION))
    assert (found.tolerance_percent, found.demand) == (0, (("a", 1),))
    assert found.origin("min_endpoints") == "LocalityPolicy shop/httproute-r"
    assert found.origin("mode") == "Service shop/web (trafficDistribution: PreferSameNode)"


def test_the_flags_apply_when_nothing_else_speaks():
    found = effective(service("web"), default_mode=Mode.DISABLED, min_endpoints=3)
    assert (found.mode, found.min_endpoints) == (Mode.DISABLED, 3)
    assert found.origin("mode") == "--default-mode"


def test_on_one_target_the_oldest_wins_then_the_first_by_name():
    def on_web(name, year, **spec):
        return created(policy("Service", "web", name, **spec), year)

    found = effective(
        on_web("a", 2025, minEndpoints=1, mode="Balanced"),
        on_web("c", 2024, minEndpoints=2, minReadyPercent=2),
        on_web("b", 2024, minEndpoints=3),
    )
    assert (found.min_endpoints, found.min_ready_percent, found.mode) == (3, 2, Mode.BALANCED)


def test_a_policy_reaches_no_other_namespace_or_group():
    knative = policy("Service", "web", "other-group", mode="Disabled")
    knative["spec"]["targetRefs"][0]["group"] = "serving.knative.dev"
    elsewhere = policy("Service", "web", namespace="other", mode="Disabled")
    assert effective(knative, elsewhere).mode is Mode.PREFER_ZONE


def test_levels_are_nearest_first_however_they_are_written():
    found = effective(policy("Service", "web", levels=["Region", "Node"]))
    assert found.levels == (Level.NODE, Level.REGION)


@pytest.mark.parametrize(
    ("annotations", "spec", "expected"),
    [
        ({TOPOLOGY_MODE: "Auto"}, {"internalTrafficPolicy": "Local"}, Mode.NODE_LOCAL),
        ({TOPOLOGY_MODE: "auto"}, {"trafficDistribution": "PreferClose"}, Mode.HINTS),
        ({OLD_HINTS: "auto", TOPOLOGY_MODE: "Disabled"}, {}, Mode.HINTS),
        ({OLD_HINTS: "disabled", TOPOLOGY_MODE: "Auto"}, {}, Mode.DISABLED),
        ({TOPOLOGY_MODE: "Disabled"}, {"trafficDistribution": "PreferSameZone"}, Mode.PREFER_ZONE),
        ({TOPOLOGY_MODE: "Disabled"}, {}, Mode.DISABLED),
        ({}, {"externalTrafficPolicy": "Local"}, Mode.PREFER_ZONE),
    ],
)
def test_a_services_own_settings_strongest_first(annotations, spec, expected):
    assert effective(service("web", annotations=annotations, **spec)).mode is expected


def test_a_policy_overrides_auto_but_not_local():
    balanced = policy("HTTPRoute", "r", mode="Balanced")
    auto = service("web", annotations={TOPOLOGY_MODE: "Auto"})
    assert effective(balanced, auto).mode is Mode.BALANCED
    local = service("web", internalTrafficPolicy="Local")
    assert effective(balanced, local).mode is Mode.NODE_LOCAL


@pytest.mark.parametrize(
    ("on_gateway", "default", "expected"),
    [
        (None, Mode.DISABLED, Mode.PREFER_ZONE),
        (None, Mode.BALANCED, Mode.BALANCED),
        ("Balanced", Mode.DISABLED, Mode.BALANCED),
        ("PreferZone", Mode.BALANCED, Mode.PREFER_ZONE),
        ("Disabled", Mode.BALANCED, Mode.BALANCED),
    ],
)
def test_a_service_that_turns_locality_on_keeps_an_inherited_balanced(
    on_gateway, default, expected
):
    objects = (
        service("web", trafficDistribution="PreferSameZone"),
        policy("Gateway", "edge", mode=on_gateway),
    )
    assert effective(*objects, default_mode=default).mode is expected
