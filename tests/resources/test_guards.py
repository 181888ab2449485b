"""Guards fail closed, through real Envoys on both variants of the protocol."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.support.backends import GrpcPod
from tests.support.envoy import Envoy
from tests.support.gateways import backend, http, http_route, rule
from tests.support.guards import authorizing, denying, ignoring, requiring
from tests.support.objects import GATEWAY_API, backend_ref, gateway, manifest, policy, to_yaml
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.sockets import TcpPod, UdpPod, l4_route, listener, send_datagram, who_accepts
from tests.support.stage import PORT, callout_policy
from tests.support.traffic import Traffic, send, wait_for_answer

OPEN = {"x-token": "open"}
ADMIN = http_route("admin", rule("web", path="/admin"))
TCP, UDP, TENANT = 11001, 11002, 11003


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        pods = stack.enter_context(Pods())
        web, spare = pods.add("web", "zone-a"), pods.add("spare", "zone-a")
        checker = GrpcPod("checker")
        stack.callback(checker.kill)
        server = Server(tmp_path_factory.mktemp("guards"), gateway())
        services = (*backend("auth", pods.add("auth", "zone-a")), *backend("checker", checker))
        server.write(http_route("web", rule("web")), *services, file="services.yaml")
        server.write(*backend("web", web), file="web.yaml")
        stack.enter_context(server)
        envoys = [
            stack.enter_context(Envoy(server.address, gateway="shop/edge", zone="zone-a", sotw=x))
            for x in (False, True)
        ]
        yield SimpleNamespace(server=server, envoys=envoys, checker=checker, web=web, spare=spare)
        assert not any(envoy.rejections() for envoy in envoys)


def expect(site, path, status, port=PORT, **options):
    for envoy in site.envoys:
        wait_for_answer(envoy.url(port, path), lambda answer: answer.status == status, **options)


def checked(kind="HTTPRoute", name="admin", **fields):
    return callout_policy(
        kind, name, authorization={"backendRefs": [backend_ref("checker")], **fields}
    )


def test_a_foreign_policy_closes_its_route_until_something_takes_its_place(site):
    theirs = denying("HTTPRoute", "admin")
    for opening in (
        [ignoring(ADMIN, "SecurityPolicy/theirs")],
        [ADMIN, authorizing("HTTPRoute", "admin")],
    ):
        site.server.write(gateway(), ADMIN, theirs)
        expect(site, "/admin", 403)
        expect(site, "/", 200)
        site.server.write(gateway(), *opening, theirs)
        expect(site, "/admin", 200)
    assert "SecurityPolicy shop/theirs restricts access" in site.server.log


def test_deleting_the_policy_of_a_gateway_that_requires_one_closes_it(site):
    site.server.write(requiring(gateway()), authorizing("Gateway", "edge"))
    expect(site, "/", 200)
    site.server.write(requiring(gateway()))
    expect(site, "/", 403)


def test_a_client_cannot_supply_a_header_of_the_gateways_authorizer(site):
    site.server.write(gateway(), checked("Gateway", "edge"))
    expect(site, "/", 403)
    silent = {"backendRefs": [backend_ref("auth")], "http": {"headersToBackend": ["x-user"]}}
    site.server.write(gateway(), checked("Gateway", "edge", **silent))
    expect(site, "/", 200, headers={"x-user": "from-client", "x-mark": "kept"})
    seen = site.web.seen[-1].headers
    assert (seen.get("x-user"), seen.get("x-mark")) == (None, "kept")


def test_after_a_restart_with_an_unreadable_guard_proxies_keep_what_they_have(site):
    server = site.server
    server.write(gateway(), ADMIN, checked())
    expect(site, "/admin", 200, headers=OPEN)
    expect(site, "/admin", 403)
    server.kill()
    server.write(gateway(), ADMIN, to_yaml(checked()).replace("  name", "\tname"))
    server.start()
    eventually(lambda: "no listeners or routes are sent" in server.log)

    # Endpoints still follow, which also shows that both proxies have reconnected.
    server.write(*backend("web", site.spare), file="web.yaml")
    for envoy in site.envoys:
        url = envoy.url(PORT, "/admin")
        wait_for_answer(url, lambda answer: answer.pod == "spare", headers=OPEN)
        assert send(url).status == 403

    server.write(gateway(), ADMIN, checked(name="web"))
    expect(site, "/admin", 200)
    expect(site, "/", 403)


@pytest.mark.slow
def test_no_edit_of_an_authorizer_denies_a_request_that_it_is_being_asked_about(site):
    spared = [backend_ref("checker"), backend_ref("auth", failover=True)]
    edits = (
        [checked(), policy("Service", "checker", connectTimeout="1s")],
        [checked(backendRefs=spared, timeout="20s")],
        [checked(backendRefs=spared), policy("Service", "checker", retry={"attempts": 5})],
        [checked(backendRefs=[backend_ref("auth")], http={})],
        [checked(backendRefs=[backend_ref("web")], http={"pathPrefix": "/check"})],
        [checked(), authorizing("HTTPRoute", "admin")],
        [checked("Gateway", "edge")],
    )
    site.server.write(gateway(), ADMIN, checked())
    expect(site, "/admin", 403)
    expect(site, "/admin", 200, headers=OPEN)
    site.checker.delay = 0.03
    with ExitStack() as stack:
        urls = [envoy.url(PORT, "/admin") for envoy in site.envoys]
        loads = [stack.enter_context(Traffic(url, connections=4, headers=OPEN)) for url in urls]
        for index, edit in enumerate(edits):
            mark = http_route("mark", rule(path=f"/{index}"))  # answers 500 once the edit is in
            site.server.write(gateway(), ADMIN, mark, *edit)
            expect(site, f"/{index}", 500, headers=OPEN)
            for load in loads:
                load.sample(10)
    site.checker.delay = 0
    assert [load.failures for load in loads] == [[], []]
    name = "cluster.callout/gateway/shop/edge/authorization"
    for envoy in site.envoys:
        assert envoy.stat(f"{name}.upstream_rq_200") >= 10
        assert envoy.stat(f"{name}.membership_total") == 1


def test_guards_close_tcp_udp_and_listener_sets_too(site):
    edge = gateway(listeners=[http(), listener("TCP", TCP), listener("UDP", UDP)])
    edge["spec"]["allowedListeners"] = {"namespaces": {"from": "Same"}}
    spec = {"parentRef": {"name": "edge"}, "listeners": [http("tenant", TENANT)]}
    tenant = manifest(GATEWAY_API, "ListenerSet", "tenant", spec=spec)
    on_set = http_route("t", rule("web"), parentRefs=[{"kind": "ListenerSet", "name": "tenant"}])
    with TcpPod("db", "zone-a") as db, UdpPod("dns", "zone-a") as dns:
        service, slice_ = backend("dns", dns)
        service["spec"]["ports"][0]["protocol"] = slice_["ports"][0]["protocol"] = "UDP"
        rest = (
            tenant,
            on_set,
            service,
            slice_,
            *backend("db", db),
            l4_route("TCPRoute", "db", "db"),
        )
        datagrams, address = l4_route("UDPRoute", "dns", "dns"), site.envoys[0].address

        def reaches(tcp, udp, status):
            expect(site, "/", status, TENANT)
            eventually(lambda: (who_accepts(address, TCP) == "db") == tcp)
            eventually(lambda: bool(send_datagram(address, UDP, timeout=0.2)) == udp)

        site.server.write(edge, *rest, datagrams)
        reaches(tcp=True, udp=True, status=200)
        theirs = denying("TCPRoute", "db")
        theirs["spec"]["targetRefs"] += denying("ListenerSet", "tenant")["spec"]["targetRefs"]
        site.server.write(edge, *rest, requiring(datagrams), theirs)
        reaches(tcp=False, udp=False, status=403)
        guard = authorizing("Gateway", "edge")
        site.server.write(ignoring(edge, "CalloutPolicy/guard"), *rest, datagrams, guard)
        reaches(tcp=True, udp=True, status=200)
        site.server.write(edge, *rest, datagrams, guard)
        reaches(tcp=False, udp=False, status=200)
