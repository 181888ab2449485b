import json

from xds.kube.gateway import CONTROLLER_NAME
from xds.kube.status import update
from xds.model.status import (
    AncestorStatus,
    Condition,
    GatewayStatus,
    ListenerStatus,
    PolicyStatus,
    Reference,
)

THEN, NOW = "2020-01-01T00:00:00Z", "2030-01-01T00:00:00Z"


def condition(type="Accepted", status="True", message=""):
    return Condition(type, status, "Reason", message, 1)


def gateway(*conditions, routes=0):
    return GatewayStatus((), conditions, (ListenerStatus("http", (), routes, (condition(),)),))


def policy(*gateways):
    refs = (Reference("gateway.networking.k8s.io", "Gateway", name) for name in gateways)
    return PolicyStatus(tuple(AncestorStatus(ref, CONTROLLER_NAME, (condition(),)) for ref in refs))


def merge(current, wanted, now=NOW, spare=frozenset()):
    return update(json.dumps(current).encode(), wanted, now, spare)


def written(wanted):
    return merge(None, wanted, THEN).fields


def test_what_was_written_needs_no_second_write():
    for wanted in (gateway(condition()), policy("a", "b"), policy(), None):
        assert merge(written(wanted), wanted).fields == {}


def test_the_transition_time_moves_only_with_the_status():
    current = written(gateway(condition(), condition("Programmed")))
    wanted = gateway(condition(message="reworded"), condition("Programmed", "False"), routes=1)
    fields = merge(current, wanted).fields
    assert [each["lastTransitionTime"] for each in fields["conditions"]] == [THEN, NOW]
    assert fields["listeners"][0]["conditions"][0]["lastTransitionTime"] == THEN


def test_a_condition_of_another_controller_stays_and_an_obsolete_one_goes():
    current = written(gateway(condition("example.com/Dns"), condition("Obsolete"), condition()))
    fields = merge(current, gateway(condition())).fields
    assert [each["type"] for each in fields["conditions"]] == ["example.com/Dns", "Accepted"]


def test_a_full_list_gives_up_our_entries_and_not_those_of_others():
    theirs = [{"controllerName": f"example.com/{n}", "ancestorRef": {}} for n in range(15)]
    ancestors = merge({"ancestors": theirs}, policy("a", "b")).fields["ancestors"]
    assert ancestors[:15] == theirs
    assert [each["ancestorRef"]["name"] for each in ancestors[15:]] == ["a"]


def test_an_entry_that_comes_back_once_removed_is_left_to_whoever_wants_it():
    current = written(policy("ours", "another-installation"))
    first = merge(current, policy("ours"))
    assert len(first.fields["ancestors"]) == 1
    assert merge(current, policy("ours"), spare=first.removed).fields == {}


def test_a_message_is_cut_to_what_the_api_server_takes():
    fields = written(gateway(condition(message="x" * 40_000)))
    assert len(fields["conditions"][0]["message"]) == 32768
