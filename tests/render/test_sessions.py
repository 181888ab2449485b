"""Sticky clients, by sessionPersistence and by a hash, through real Envoys in two zones."""

import base64
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection
from http.cookies import SimpleCookie

import pytest

from tests.support.drains import zone_drain
from tests.support.envoy import Envoy
from tests.support.objects import backend_ref, policy, route
from tests.support.server import eventually
from tests.support.stage import PORT, backend, fqdn, names, service_of, to_backend
from tests.support.traffic import Traffic, count_answers, send, wait_for_answer

BY_USER = policy("Service", "web", loadBalancer={"type": "ConsistentHash", "header": "x-user"})


@pytest.fixture(scope="module")
def other_envoy(fleet):
    with Envoy(fleet.server.address, gateway="shop/edge", zone="zone-b") as envoy:
        yield envoy


@pytest.fixture
def proxies(stage, other_envoy):
    """The proxies of zone-a and zone-b."""
    return [Proxy(envoy, f"/{stage.namespace}") for envoy in (stage.envoy, other_envoy)]


class Proxy:
    def __init__(self, envoy, path):
        self._envoy, self._address, self._path = envoy, envoy.address, path
        self.url = envoy.url(PORT, path)

    def under(self, segment):
        return Proxy(self._envoy, f"{self._path}/{segment}")

    def ask(self, jar):
        """The pod that answers a browser with these cookies, which takes the new ones."""
        cookies = "; ".join(f"{name}={each.value}" for name, each in jar.items())
        with closing(HTTPConnection(self._address, PORT, timeout=30)) as connection:
            connection.request("GET", self._path, headers={"cookie": cookies} if jar else {})
            response = connection.getresponse()
            for line in response.headers.get_all("set-cookie", []):
                jar.load(line)
            return response.headers["x-pod"]

    def session_on(self, name):
        return eventually(lambda: self.ask(jar := SimpleCookie()) == name and jar)

    def pods_of_users(self, count=150):
        with closing(HTTPConnection(self._address, PORT, timeout=30)) as connection:
            found = []
            for user in range(count):
                connection.request("GET", self._path, headers={"x-user": f"user-{user}"})
                found.append(connection.getresponse().read().decode())
            return found


def sticky(*backend_refs, backups=(), **session):
    made = route("web", *(backend_refs or ["web"]), backups=backups)
    made["spec"]["rules"][0]["sessionPersistence"] = session
    return made


def in_zones(pods, *pod_names):
    return [pods.add(name, f"zone-{name[0]}") for name in pod_names]


def serve(stage, proxies, *objects):
    stage.write(*objects)
    for proxy in proxies:
        wait_for_answer(proxy.url)


def moved(before, after):
    return Counter(old for old, new in zip(before, after, strict=True) if old != new)


@pytest.mark.parametrize("backup", ["none", "pods", "a host name"])
def test_a_session_starts_in_its_zone_and_keeps_its_pod_until_that_goes(
    stage, proxies, pods, backup
):
    web, spare = in_zones(pods, "a1", "a2", "b1"), pods.add("spare", "zone-a", "127.0.0.1", 0)
    rest = {
        "none": [sticky(), BY_USER],
        "pods": [sticky(backups=["spare"]), *service_of("spare", [spare])],
        "a host name": [
            sticky("web", to_backend("spare", weight=0, failover=True)),
            backend("spare", fqdn("localhost", spare.port)),
        ],
    }[backup]
    serve(stage, proxies, *service_of("web", web), *rest)
    assert [count_answers(each.url, 20).keys() for each in proxies] == [{"a1", "a2"}, {"b1"}]
    jars = {"a1": proxies[0].session_on("a1"), "b1": proxies[1].session_on("b1")}
    for name, jar in jars.items():
        assert {proxy.ask(jar) for proxy in proxies * 5} == {name}

    web[0].kill()
    assert {proxy.ask(jars["a1"]) for proxy in proxies * 5} in ({"a2"}, {"b1"})
    assert not spare.requests
    if backup != "none":
        stage.write(*service_of("web", web, unready=web), *rest)
        eventually(lambda: proxies[0].ask(jars["b1"]) == "spare")
        stage.write(*service_of("web", web[1:]), *rest)
        eventually(lambda: proxies[0].ask(jars["b1"]) == "a2")


def test_a_session_leaves_a_drained_zone(stage, proxies, pods):
    web = [pods.add("a1", "zone-a"), pods.add("far", "zone-drained")]
    serve(stage, proxies, sticky(), *service_of("web", web))
    jar = proxies[1].session_on("far")
    assert proxies[0].ask(jar) == "far"
    stage.server.write(zone_drain("zone-drained"), file="drain.yaml")
    try:
        eventually(lambda: proxies[0].ask(jar) == "a1")
    finally:
        (stage.server.directory / "drain.yaml").unlink()


def test_a_session_keeps_its_side_of_a_weighted_split(stage, proxies, pods):
    old, new = in_zones(pods, "a1", "a2", "b1"), in_zones(pods, "a3", "a4")
    split = sticky(backend_ref("old", weight=1), backend_ref("new", weight=1))
    serve(stage, proxies, split, *service_of("old", old), *service_of("new", new))
    for name in ("a1", "a4"):
        jar = proxies[0].session_on(name)
        assert {proxy.ask(jar) for proxy in proxies * 10} == {name}


def test_a_forged_cookie_reaches_nothing_outside_the_backend(stage, pods):
    web, other = in_zones(pods, "a1", "a2")
    stage.serve(sticky(sessionName="pod"), *service_of("web", [web]), *service_of("other", [other]))
    address = f"{other.address}:{other.port}".encode()
    for content in (address, bytes([10, len(address)]) + address, b"\xff"):
        cookie = f"pod={base64.b64encode(content).decode()}"
        assert send(stage.url, headers={"cookie": cookie}).pod == "a1"
    assert not other.requests


@pytest.mark.parametrize(
    "spelling",
    [
        {"sessionName": "pod", "cookieConfig": {"lifetimeType": "Permanent"}},
        {"cookie": {"name": "pod", "lifetimeType": "Permanent"}},
    ],
)
def test_a_cookie_has_its_name_and_lifetime(stage, pods, spelling):
    web = service_of("web", in_zones(pods, "a1"))
    answer = stage.serve(sticky(absoluteTimeout="1h", **spelling), *web)
    cookie = SimpleCookie(answer.headers["set-cookie"])["pod"]
    assert (cookie["max-age"], cookie["path"], cookie["httponly"]) == ("3600", "/", True)


def test_a_header_can_carry_the_session(stage, pods):
    web = service_of("web", in_zones(pods, "a1", "a2"))
    first = stage.serve(sticky(type="Header", header={"name": "X-Session"}), *web)
    headers = {"x-session": first.headers["x-session"]}
    assert count_answers(stage.url, 10, headers=headers) == {first.pod: 10}


def test_a_hashed_header_has_one_pod_from_every_zone_and_keeps_it_in_a_scale_down(
    stage, proxies, pods
):
    web = in_zones(pods, "a1", "a2", "b1", "c1")
    serve(stage, proxies, route("web", "web"), *service_of("web", web), BY_USER)
    before = proxies[0].pods_of_users()
    assert set(before) == names(web)
    assert proxies[1].pods_of_users() == before

    stage.write(route("web", "web"), *service_of("web", web[1:]), BY_USER)
    after = eventually(lambda: "a1" not in (found := proxies[0].pods_of_users()) and found)
    assert moved(before, after).total() - before.count("a1") <= 2


def test_a_hash_stays_in_its_zone_if_its_policy_states_a_mode(stage, proxies, pods):
    local = policy(
        "Service", "web", mode="PreferZone", loadBalancer=BY_USER["spec"]["loadBalancer"]
    )
    stage.serve(route("web", "web"), *service_of("web", in_zones(pods, "a1", "a2", "b1")), local)
    assert set(proxies[0].pods_of_users(50)) == {"a1", "a2"}


@pytest.mark.slow
def test_only_the_clients_of_a_sick_pod_move(stage, proxies, pods):
    """One Service is behind a hash, sessions and Random, and one of its pods starts to fail."""
    web = in_zones(pods, "a1", "a2", "a3", "b1", "b2")
    by_user = {"loadBalancer": BY_USER["spec"]["loadBalancer"]}
    kinds = {
        "hash": (route("hash", "web"), by_user),
        "local": (route("local", "web"), by_user | {"mode": "PreferZone"}),
        "random": (route("random", "web"), {"loadBalancer": {"type": "Random"}}),
        "web": (sticky(), {}),
    }
    objects, via = list(service_of("web", web)), {}
    for name, (made, settings) in kinds.items():
        made["spec"]["parentRefs"][0]["namespace"] = "shop"
        made["spec"]["rules"][0]["matches"] = [{"path": {"value": f"/{stage.namespace}/{name}"}}]
        objects += [made, policy("HTTPRoute", name, **settings)] if settings else [made]
        via[name] = [proxy.under(name) for proxy in proxies]
    for each in objects:
        each["metadata"]["namespace"] = stage.namespace
    stage.server.write(*objects, file=f"{stage.namespace}.yaml")
    for proxy in (each for both in via.values() for each in both):
        wait_for_answer(proxy.url)
    before = {name: via[name][0].pods_of_users() for name in ("hash", "local")}
    jars = {name: via["web"][0].session_on(name) for name in ("a1", "a2")}

    with Traffic(via["random"][0].url, rate=60), Traffic(via["random"][1].url, rate=40):
        web[0].fail()
        eventually(lambda: via["web"][1].ask(jars["a1"]) != "a1", 90)
        for name, pods_before in before.items():

            def left(name=name, had=pods_before):
                found = moved(had, via[name][0].pods_of_users())
                return found.pop("a1", 0) > 0.7 * had.count("a1") and [found.total()]

            assert eventually(left, 90)[0] <= 4, name
        assert {proxy.ask(jars["a2"]) for proxy in via["web"] * 5} == {"a2"}
        eventually(lambda: count_answers(via["random"][0].url, 100)["failed 500"] < 12, 90)
