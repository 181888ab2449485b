"""The source outlasts whatever the API server does."""

import asyncio
import contextlib
from itertools import pairwise

import pytest
from aiohttp import web

from e2e.api import ApiError
from e2e.follower import Follower
from e2e.front import Front
from e2e.manifests import create, manifest, path, policy, route, service
from e2e.zonewise import ACCOUNT
from xds.kube.core import Service
from xds.kube.policy import LocalityPolicy
from xds.kube.route import HTTPRoute
from xds.kube.secret import ConfigMap
from xds.sources.kubernetes import query


@pytest.fixture
async def front(plane):
    async with Front(plane) as front:
        user = {"token": plane.token(*ACCOUNT)}
        front.kubeconfig = plane.write_kubeconfig("front", user, front.url)
        yield front


async def test_a_list_is_read_page_by_page_though_one_is_throttled(plane, front, namespace):
    def throttle_once(request):
        if "continue" in request.query:
            front.intercept = lambda request: None
            return web.Response(status=429)
        return None

    front.intercept = throttle_once
    names = {f"c{number}" for number in range(query.PAGE_SIZE + 1)}
    create(plane.api, *(manifest("ConfigMap", name, namespace) for name in names))
    async with Follower(front.kubeconfig, namespaces=[namespace]) as follower:
        assert follower.names(ConfigMap, namespace) == names
    plane.api.delete(path("ConfigMap", namespace=namespace))
    pages = front.requests("configmaps", watch=False)
    assert [("continue" in page.query, page.status) for page in pages] == [
        (False, 200),
        (True, 429),
        (True, 200),
    ]


async def test_a_list_whose_next_page_has_expired_starts_again(
    plane, front, namespace, monkeypatch
):
    def expire_once(request):
        if "continue" in request.query and request.path.endswith("services"):
            front.intercept = lambda request: None
            plane.api.delete(path("Service", "a", namespace))
            return web.json_response({"code": 410, "message": "expired"}, status=410)
        return None

    monkeypatch.setattr(query, "PAGE_SIZE", 2)
    create(plane.api, *(service(name, namespace) for name in "abc"))
    front.intercept = expire_once
    async with Follower(front.kubeconfig, namespaces=[namespace]) as follower:
        assert follower.names(Service, namespace) == {"b", "c"}


async def test_too_many_requests_waits_as_told_and_goes_on_without_a_list(plane, front, namespace):
    def throttled():
        return [seen for seen in front.requests("services", watch=True) if seen.status == 429]

    create(plane.api, service("old", namespace))
    async with Follower(front.kubeconfig) as follower:
        await follower.in_step()
        front.intercept = lambda request: web.Response(status=429, headers={"Retry-After": "2"})
        front.cut()
        create(plane.api, service("new", namespace))
        await follower.until(lambda: len(throttled()) >= 2, "a second attempt")
        assert follower.names(Service, namespace) == {"old"}
        assert follower.source.staleness() >= 2
        assert len(follower.problems("429")) == 1

        front.intercept = lambda request: None
        await follower.until(lambda: "new" in follower.names(Service, namespace), "the new one")
        await follower.in_step()
    assert all(later.time - first.time >= 2 for first, later in pairwise(throttled()))
    assert len(front.requests("services", watch=False)) == 1


async def test_a_kind_that_is_denied_for_a_moment_is_not_taken_for_gone(plane, front, namespace):
    def denied():
        return [seen for seen in front.seen if "httproutes" in seen.path and seen.status == 404]

    create(plane.api, route("web", namespace=namespace))
    async with Follower(front.kubeconfig) as follower:
        await follower.in_step()
        front.intercept = lambda request: web.Response(status=404)
        front.cut()
        await follower.until(lambda: len(denied()) >= 3, "several attempts")
        assert follower.names(HTTPRoute, namespace) == {"web"}
        assert follower.source.staleness() > 0


async def test_an_expired_resource_version_leads_to_a_list_that_notices_deletions(
    plane, kubeconfig, namespace, caplog
):
    caplog.set_level("INFO")
    create(plane.api, service("stays", namespace), service("goes", namespace))
    async with Follower(kubeconfig) as follower:
        await follower.in_step()
        follower.changes.clear()
        # These calls block the source, so it next tries the new server with its old position.
        plane.stop_apiserver()
        plane.start_apiserver()
        plane.api.delete(path("Service", "goes", namespace))
        create(plane.api, service("comes", namespace))
        plane.stop_apiserver()
        plane.start_apiserver()
        plane.start_controllers()
        wanted = {"stays", "comes"}
        await follower.until(lambda: follower.names(Service, namespace) == wanted, "the new list")
        await follower.in_step()
    assert "too old resource version" in caplog.text
    changed = {change.key[1] for change in follower.changes if change.kind is Service}
    assert changed == {"goes", "comes"}


async def test_a_restore_of_etcd_is_noticed(plane, kubeconfig, namespace, caplog):
    create(plane.api, service("old", namespace))
    plane.back_up_etcd()
    create(plane.api, *(manifest("ConfigMap", f"c{number}", namespace) for number in range(200)))
    create(plane.api, service("undone", namespace))
    async with Follower(kubeconfig) as follower:
        await follower.in_step()
        await asyncio.sleep(2)  # a watch that is cut sooner than this has failed, and lists again
        # This blocks the source, so it resumes its watches as if on another API server.
        plane.restore_etcd()
        create(plane.api, service("new", namespace))
        wanted = {"old", "new"}
        await follower.until(lambda: follower.names(Service, namespace) == wanted, "the list", 45)
        await follower.in_step()
    plane.start_controllers()
    assert "the cluster has gone back to revision" in caplog.text


async def test_a_frozen_api_server_is_noticed(plane, kubeconfig, namespace):
    create(plane.api, service("old", namespace))
    async with Follower(kubeconfig) as follower:
        await follower.in_step()
        await asyncio.sleep(2)  # until the kinds that are not installed have stopped asking
        plane.freeze_apiserver()
        try:
            await follower.until(lambda: follower.source.staleness() >= 10, "staleness")
            assert follower.names(Service, namespace) == {"old"}
        finally:
            plane.thaw_apiserver()
        await asyncio.to_thread(create, plane.api, service("new", namespace))
        await follower.until(lambda: "new" in follower.names(Service, namespace), "the new one")
        await follower.in_step()


async def test_an_object_that_becomes_unreadable_keeps_its_last_good_content(
    plane, kubeconfig, namespace
):
    def mode():
        return follower.graph.get(LocalityPolicy, namespace, "web").spec.mode

    def allow(*modes):
        """As a newer release's CRD might."""
        field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/mode/enum"
        patch = [{"op": "replace", "path": field, "value": modes}]
        plane.api.request("PATCH", crd, patch, "application/json-patch+json")

    def set_mode(mode):
        with contextlib.suppress(ApiError):  # until the new schema is in force
            return plane.api.patch(
                path("LocalityPolicy", "web", namespace), {"spec": {"mode": mode}}
            )

    crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/localitypolicies.zonewise.dev"
    known = ("Balanced", "Disabled", "PreferZone")
    create(plane.api, policy("web", namespace, mode="Balanced"))
    allow(*known, "Psychic")
    try:
        async with Follower(kubeconfig) as follower:
            await follower.until(lambda: set_mode("Psychic"), "the new schema")
            (problem,) = await follower.until(lambda: follower.problems("Psychic"), "the problem")
            assert f"LocalityPolicy {namespace}/web: spec.mode" in problem
            assert mode() == "Balanced"

            set_mode("Disabled")
            await follower.until(lambda: mode() == "Disabled", "the repaired object")
            assert not follower.problems("Psychic")
    finally:
        allow(*known)
