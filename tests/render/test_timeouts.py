"""The default limits on a response, through a real Envoy."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web

from tests.support.envoy import own_address
from tests.support.objects import policy, route
from tests.support.pods import FaultyPod
from tests.support.stage import service_of
from tests.support.traffic import send
from xds.model.cluster import RESPONSE_WAIT

LONGER = RESPONSE_WAIT + 1


class SlowPod(FaultyPod):
    """/steady streams for longer than the wait, /pause falls silent as long, /never is stuck."""

    def __init__(self, pods, name):
        self.asked = []
        super().__init__(pods, name, "zone-a", own_address(), pods.port)

    async def answer(self, request):
        page = request.path.rpartition("/")[2]
        self.asked.append((request.method, page))
        if page == "never":
            await asyncio.sleep(4 * LONGER)
        if page not in ("steady", "pause"):
            return await super().answer(request)
        response = web.StreamResponse()
        await response.prepare(request)
        pauses = [LONGER / 8] * 8 if page == "steady" else [LONGER]
        for pause in pauses:
            await response.write(b".")
            await asyncio.sleep(pause)
        await response.write_eof(b"end")
        return response


@pytest.mark.slow
def test_only_the_wait_for_a_response_is_limited_and_it_is_not_repeated(stage, pods):
    primary, backup = SlowPod(pods, "web"), SlowPod(pods, "dr")
    web_route = route("web", "web", backups=["dr"])
    stage.serve(web_route, *service_of("web", [primary]), *service_of("dr", [backup]))

    def ask(method, page):
        answer = send(f"{stage.url}/{page}", method=method, timeout=60)
        assert RESPONSE_WAIT - 0.1 < time.monotonic() - answer.sent < 2 * RESPONSE_WAIT
        return answer.status, answer.body

    wanted = {
        ("GET", "steady"): (200, "........end"),
        ("POST", "steady"): (200, "........end"),
        ("GET", "pause"): (200, ".end"),
        ("GET", "never"): (504, "upstream request timeout"),
        ("POST", "never"): (504, "upstream request timeout"),
    }
    with ThreadPoolExecutor(len(wanted)) as pool:
        assert list(pool.map(ask, *zip(*wanted, strict=True))) == list(wanted.values())
    assert [primary.asked.count(request) for request in wanted] == [1] * len(wanted)
    assert backup.asked == []


def test_a_stated_timeout_of_each_try_is_retried_for_idempotent_requests_only(stage, pods):
    pod = pods.add("web", "zone-a")
    short = policy("Service", "web", retry={"perTryTimeout": "1s"})
    stage.serve(route("web", "web"), *service_of("web", [pod]), short)
    for method, status in (("GET", 200), ("POST", 504)):
        pod.stall()
        assert send(stage.url, method=method).status == status
