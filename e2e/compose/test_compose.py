"""The manual's table of what to stop, and who then answers."""

import pytest

from e2e.api import ROOT, TOOLS, eventually
from e2e.docker import run
from tests.support.traffic import send, wait_for_answer

# Its own, so that the end of the test does not remove what somebody started by hand.
PROJECT = "zonewise-e2e"


def compose(*arguments):
    run(TOOLS / "bin/docker-compose", "--project-name", PROJECT, *arguments, cwd=ROOT)


@pytest.fixture
def running(image):
    for service in ("zonewise", "bootstrap"):
        run("docker", "tag", image, f"{PROJECT}-{service}")
    try:
        compose("up", "--no-build", "--detach")
        yield
    finally:
        compose("down", "--volumes", "--timeout=1")


def answered_by(port, count=20):
    answers = [send(f"http://127.0.0.1:{port}/") for _ in range(count)]
    assert [answer for answer in answers if not answer.ok] == []
    return {answer.body.strip() for answer in answers}


def test_traffic_moves_as_the_manual_says_when_containers_stop(running):
    for port, zone in ((8081, "a"), (8082, "b"), (8083, "c")):
        local = {f"web-{zone}1", f"web-{zone}2"}
        wait_for_answer(f"http://127.0.0.1:{port}/", seconds=180)
        eventually(lambda port=port, local=local: answered_by(port) == local, f"only {local}")
    assert send("http://127.0.0.1:18001/readyz").ok
    assert send("http://localhost:18001/routes").ok

    compose("stop", "web-a1", "web-a2")
    assert answered_by(8081) <= {"web-b1", "web-b2", "web-c1", "web-c2"}
    compose("stop", "web-b1", "web-b2", "web-c1", "web-c2")
    assert answered_by(8081) == {"backup"}
    compose("start", "web-a1", "web-a2")
    eventually(lambda: answered_by(8081) == {"web-a1", "web-a2"}, "zone-a's return", 120)
