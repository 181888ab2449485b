"""Drains, and what `plan` advises, against a real API server."""

import asyncio
import json
import shlex
import time

import pytest

from e2e.api import ApiError, eventually
from e2e.manifests import create, manifest, path, route, service
from e2e.scene import Scene
from e2e.zonewise import run
from tests.support.drains import zone_drain
from xds.controller.drain_events import DrainEvents
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.core import SERVICE_NAME_LABEL
from xds.model.backend import BackendName
from xds.model.drain import AutoDrains, Drain, timestamp
from xds.model.location import Location
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client


def status_of(api, name):
    status = api.get(path("ZoneDrain", name)).get("status", {})
    return status | {each["type"]: each["reason"] for each in status.get("conditions", ())}


def events(api, reason):
    listed = api.get(
        f"/apis/events.k8s.io/v1/namespaces/default/events?fieldSelector=reason={reason}"
    )
    return listed["items"]


def test_a_zone_is_drained_by_command_and_comes_back(cluster):
    api = cluster.api
    access = ("--kubeconfig", api.kubeconfig)
    drain = ("drain", "zone-a", "--for=1h", "--reason=bad switch", "--kubernetes", *access)
    with Scene(cluster, "drain") as scene:
        scene.create(service("drain"), service("drain-lone"), service("drain-unused"))
        scene.create(route("drain"), route("drain-lone"))
        scene.start("a1", "b1", "c1")
        scene.start("a2-lone", app="drain-lone")
        scene.start("a2-unused", app="drain-unused")
        scene.send_traffic()
        scene.expect(a1="a1", b1="b1")

        drained = run(*drain)
        assert "created" in drained.stdout, drained.stderr
        assert "not moved: none is ready elsewhere" in drained.stderr
        assert "drain-unused" not in drained.stderr
        scene.expect(a1="b1 c1", a2="b1 c1", b1="b1", c1="c1")
        status = eventually(lambda: status_of(api, "zone-a"), "its status")
        assert status["Active"] == "Active"
        assert [name for name in status["moved"] if "drain" in name] == ["shop/drain:80"]
        assert [name for name in status["stranded"] if "drain" in name] == ["shop/drain-lone:80"]
        eventually(lambda: events(api, "ZoneDrained"), "its Event")
        assert (
            "bad switch" in api.kubectl("describe", "zonedrain", "zone-a").partition("Events:")[2]
        )

        assert "replaced" in run(*drain, "--percent=50").stdout
        scene.until(lambda seen: "a1" in seen["a1"] and len(seen["a1"]) > 1, "a part to return")

        assert run("undrain", "zone-a", *access).stdout == "ZoneDrain zone-a deleted\n"
        scene.expect(a1="a1", a2="a1")
        eventually(lambda: events(api, "ZoneRestored"), "the Event of its end")
        assert run("undrain", "zone-a", *access).returncode == 1


def test_status_tells_of_expiry_and_of_a_drain_that_is_too_long(cluster):
    api, collection = cluster.api, path("ZoneDrain")
    api.create(collection, zone_drain("zone-c", 2, "brief", namespaces=["none"]))
    api.create(collection, zone_drain("zone-c", 80 * 3600, "long"))
    eventually(lambda: status_of(api, "long").get("Accepted") == "TooLong", "the refusal")
    eventually(lambda: status_of(api, "brief").get("Active") == "Expired", "the expiry")
    api.delete(collection)
    with pytest.raises(ApiError, match="expiresAt"):
        api.create(
            collection, manifest("ZoneDrain", "vague", spec={"zone": "a", "expiresAt": "1h"})
        )


def test_an_edit_that_was_too_long_stays_refused_for_a_process_that_starts_later(cluster):
    api, collection = cluster.api, path("ZoneDrain")
    api.create(collection, zone_drain("zone-c", 3600, "edited", namespaces=["none"]))
    allowed = 72 * 3600 + 60  # with the minute by which clocks may differ
    until = time.time() + allowed + 8
    patch = json.dumps({"spec": {"expiresAt": timestamp(until)}})
    api.kubectl("patch", "zonedrain", "edited", "--type=merge", "-p", patch)
    eventually(lambda: status_of(api, "edited").get("Accepted") == "TooLong", "the refusal")
    time.sleep(max(0, until - allowed - time.time()) + 1)
    checked = run("check", "--kubernetes", "--kubeconfig", api.kubeconfig)
    api.delete(collection)
    assert "is more than 72 hours ahead" in checked.stdout + checked.stderr
    assert "this judges by its own flags" in checked.stderr


def test_an_automatic_drain_has_events_on_its_service(plane, kubeconfig, namespace):
    create(plane.api, service("web", namespace))
    name = BackendName(Ref("Service", namespace, "web"), 80)

    def described():
        return plane.api.kubectl("describe", "service", "web", "-n", namespace)

    async def drain_and_restore():
        graph = Graph()
        async with Client(kubeconfig) as client:
            writing = asyncio.create_task(DrainEvents(client, graph).run())
            steps = (
                (50, "drained 50%"),
                (55, "drained 50%"),
                (95, "drained 95%"),
                (0, "ZoneRestored"),
            )
            for percent, reason in steps:
                drain = Drain(Location(zone="zone-a"), percent, "48% of requests fail", since=1)
                graph.apply(
                    [Change(AutoDrains, (name,), AutoDrains((drain,) * bool(percent), name))]
                )
                graph.settle()
                await asyncio.to_thread(eventually, lambda r=reason: r in described(), reason)
            writing.cancel()

    asyncio.run(drain_and_restore())
    assert described().count("ZoneDrained") == 2  # as it begins, and as it deepens by much
    assert (
        "zone-a is drained 50% by autoDrain until it recovers: 48% of requests fail" in described()
    )


def test_the_patch_that_plan_prints_makes_kubernetes_write_hints(cluster):
    def planned():
        access = ("--kubernetes", "--kubeconfig", cluster.api.kubeconfig)
        return json.loads(run("plan", "advised", "-ojson", *access).stdout)["services"][0]

    def hinted():
        slices = cluster.api.get(
            f"{path('EndpointSlice')}?labelSelector={SERVICE_NAME_LABEL}=advised"
        )
        return all("hints" in entry for each in slices["items"] for entry in each["endpoints"])

    with Scene(cluster, "advised") as scene:
        scene.create(service("advised"))
        scene.start("a1", "b1", "c1")
        cluster.api.kubectl(*shlex.split(planned()["apply"])[1:])
        eventually(hinted, "the controller's hints")
        assert planned()["cross_zone_today"] == 0
