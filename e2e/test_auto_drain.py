"""A zone that falls sick is drained by itself, against a real API server and under traffic."""

from e2e.api import eventually
from e2e.manifests import route, service
from e2e.scene import Scene


def notes(api, reason):
    listed = api.get(f"/apis/events.k8s.io/v1/events?fieldSelector=reason={reason}")["items"]
    return [event["note"] for event in listed if event["regarding"]["name"] == "sick"]


def test_a_zone_that_fails_is_drained_and_comes_back_when_it_heals(cluster):
    with Scene(cluster, "sick") as scene:
        scene.create(service("sick"), route("sick"))
        scene.start("a1", "b1", "c1")
        scene.send_traffic()
        scene.expect(a1="a1", a2="a1", b1="b1", c1="c1")

        with scene.failing("a1"), scene.failing("a2"):
            scene.sample(10)  # or a request sent just before could meet the failing pod
            cluster.pod("sick-a1").fail(503)
            seen = scene.until(
                lambda seen: seen["a1"]["503"] < seen["a1"].total() / 7, "a drain", 100
            )
            assert seen["a1"].keys() >= {"b1", "c1"}
            assert seen["b1"].keys() == {"b1"}
            (note, *_) = eventually(lambda: notes(cluster.api, "ZoneDrained"), "its Event")
            assert "zone-a is drained" in note
            assert "of requests fail" in note
            cluster.pod("sick-a1").recover()
            scene.sample(10)

        scene.expect(a1="a1", a2="a1")
        eventually(lambda: notes(cluster.api, "ZoneRestored"), "the Event of its end")
