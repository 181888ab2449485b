import json

import pytest
from msgspec import Raw

from xds.kube.callout import CalloutPolicy
from xds.kube.failover_patch import LAST_APPLIED, has_flags
from xds.kube.route import HTTPRoute
from xds.sources.kubernetes.mirror import Mirror


def raw(spec, name="web", **metadata):
    metadata = {"name": name, "namespace": "shop", "generation": 1, **metadata}
    return Raw(json.dumps({"metadata": metadata, "spec": spec}).encode())


def route(failover=None, **metadata):
    backup = {"name": "dr", "port": 80} | ({"failover": True} if failover else {})
    return raw({"rules": [{"backendRefs": [{"name": "web", "port": 80}, backup]}]}, **metadata)


def batches(kind, *groups):
    emitted = []
    mirror = Mirror(kind, emitted.append)
    for group in groups:
        for each in group:
            mirror.put(each)
        mirror.flush()
    return [[change.value for change in batch] for batch in emitted], mirror.problems()


def test_what_arrives_together_is_one_batch_with_the_last_of_each_object():
    (batch,), _ = batches(HTTPRoute, [route(), route(name="api"), route(generation=2)])
    assert [(o.metadata.name, o.metadata.generation) for o in batch] == [("web", 2), ("api", 1)]


def test_a_write_to_a_field_that_is_not_read_emits_nothing():
    emitted, _ = batches(HTTPRoute, [route(resourceVersion="1")], [route(resourceVersion="2")])
    assert len(emitted) == 1


def test_a_flag_that_vanishes_without_an_edit_is_kept_and_reported():
    emitted, (problem,) = batches(HTTPRoute, [route(True)], [route(labels={"a": "b"})])
    assert has_flags(emitted[-1][0])
    assert emitted[-1][0].metadata.labels == {"a": "b"}
    assert "patch-crds" in problem.cause


def rules(*groups):
    """A name that ends in ! is a backup."""
    return {
        "rules": [
            {
                "backendRefs": [
                    {"name": x.strip("!"), "port": 80, "failover": "!" in x} for x in refs
                ]
            }
            for refs in map(str.split, groups)
        ]
    }


@pytest.mark.parametrize(
    ("applied", "expected"),
    [
        (["web dr!"], ["web dr!"]),
        (["web dr!", "web dr"], ["web dr!", "web dr"]),
        (["web dr!"], ["canary web dr!"]),  # a backend was added since
        (["web dr!"], ["api dr", "web dr!"]),  # and here a rule
    ],
)
def test_a_flag_that_the_api_server_dropped_is_taken_from_kubectls_record(applied, expected):
    record = {LAST_APPLIED: json.dumps({"spec": rules(*applied)})}
    stored = rules(*(each.replace("!", "") for each in expected))
    ((served,),), (problem,) = batches(HTTPRoute, [raw(stored, annotations=record)])
    ((flagged,),), _ = batches(HTTPRoute, [raw(rules(*expected))])
    assert served.spec == flagged.spec
    assert (problem.severity, "patch-crds" in problem.cause) == ("warning", True)


@pytest.mark.parametrize(
    "record", ['{"failover"', '["failover"]', json.dumps({"spec": rules("a!")})]
)
def test_a_record_that_does_not_describe_the_route_changes_nothing(record):
    ((served,),), problems = batches(HTTPRoute, [route(annotations={LAST_APPLIED: record})])
    assert (has_flags(served), problems) == (False, [])


def test_a_flag_that_is_edited_out_goes():
    emitted, problems = batches(HTTPRoute, [route(True)], [route(generation=2)])
    assert not has_flags(emitted[-1][0])
    assert not problems


def test_an_authorization_policy_that_was_never_readable_denies():
    spec = {"targetRefs": [{"kind": "Gateway", "name": "edge"}], "authorization": {"new": 1}}
    ((policy,),), problems = batches(CalloutPolicy, [raw(spec)])
    assert policy.spec.authorization.backend_refs == ()
    assert problems
