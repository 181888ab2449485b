"""Everything changes at random under traffic, across restarts, with an Envoy of each variant.

CHURN_SEED and CHURN_EDITS choose another or a longer run.
"""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest
import trustme

from tests.resources.test_https import connect, get
from tests.support.backends import GrpcPod
from tests.support.envoy import Envoy
from tests.support.gateways import PORT, backend, backup, http, http_route, https, rule, tls_secret
from tests.support.objects import backend_ref, gateway, policy
from tests.support.pods import Pods
from tests.support.server import Server
from tests.support.stage import backend as listed
from tests.support.stage import callout_policy, fqdn
from tests.support.traffic import Traffic, wait_for_answer

SEED, EDITS = int(os.environ.get("CHURN_SEED", "0")), int(os.environ.get("CHURN_EDITS", "30"))
RESTART_EVERY = 15
BY_NAME = {"group": "zonewise.dev", "kind": "Backend"}
TOKEN = {"x-token": "open"}


def any_rule(pick, path):
    primaries = pick([["a"], ["b"], ["a", "b"], [backend_ref("named", **BY_NAME)]])
    return rule(*primaries, *pick([[], [backup("c")], [backup("named", **BY_NAME)]]), path=path)


def any_configuration(pick, ca, pods, restarts, last=None):
    """In each of them / serves everyone, and /private only those with a token."""
    secret = pick(["one", "two"])
    # No guarded name comes back after a restart: docs/backends.md says what that can cost.
    private = f"{pick(['private', 'secret'])}-{restarts}"
    tuning = pick(
        [
            {},
            {"mode": "Balanced"},
            {"loadBalancer": {"type": "Random"}},
            {"healthCheck": {"active": {"type": "TCP"}}},
        ]
    )
    asked = pick([["guard-1"], ["guard-2"], ["guard-1", backup("guard-2")]])
    authorization = {"backendRefs": rule(*asked)["backendRefs"], "timeout": pick(["9s", "10s"])}
    more = pick([[], [http("more", PORT + 1)]])
    return [
        gateway(listeners=[http(pick("xy")), https(secret=secret), *more]),
        tls_secret(ca.issue_cert("shop.test"), secret),
        http_route(pick(["web", "renamed"]), last or any_rule(pick, "/")),
        http_route(private, any_rule(pick, "/private")),
        callout_policy("HTTPRoute", private, pick("pq"), authorization=authorization),
        policy("Gateway", "edge", **tuning),
        *backend("a", *pick([pods[:1], pods[:2], pods[1:2]])),
    ]


def handshakes(envoy, ca, stop):
    """A new connection for each request, so that each meets the Secret of that moment."""
    outcomes = Counter()
    while not stop.wait(0.05):
        try:
            with connect(envoy, ca, "shop.test") as connection:
                outcomes[get(connection)] += 1
        except OSError as error:
            outcomes[repr(error)] += 1
    return outcomes


@pytest.mark.slow
@pytest.mark.timeout(120 + 4 * EDITS)
def test_no_request_fails_or_passes_a_guard(tmp_path):
    chance, ca, stop = random.Random(SEED), trustme.CA(), Event()
    with ExitStack() as stack:
        pods = stack.enter_context(Pods())
        of_a = [pods.add("a1", "zone-a"), pods.add("a2", "zone-b")]
        fixed = [each for name in "bcz" for each in backend(name, pods.add(name, "zone-a"))]
        named = pods.add("named", address="127.0.0.1", port=0)
        fixed.append(listed("named", fqdn("localhost", named.port)))
        for guard in (GrpcPod("guard-1"), GrpcPod("guard-2")):
            stack.callback(guard.kill)
            fixed += backend(guard.name, guard)

        def edit(last=None):
            server.write(*fixed, *any_configuration(chance.choice, ca, of_a, restarts, last))

        server, restarts = Server(tmp_path), 0
        edit()
        stack.enter_context(server)
        envoys = {
            variant: stack.enter_context(
                Envoy(server.address, gateway="shop/edge", zone="zone-a", sotw=variant == "sotw")
            )
            for variant in ("delta", "sotw")
        }
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(stop.set)
        callers, over_tls = {}, {}
        for variant, envoy in envoys.items():
            wait_for_answer(envoy.url(PORT, "/private"), headers=TOKEN)
            over_tls[variant] = pool.submit(handshakes, envoy, ca, stop)
            for who, path, rate, headers in [
                ("anyone", "/", 100, {}),
                ("allowed", "/private", 25, TOKEN),
                ("denied", "/private", 25, {}),
            ]:
                traffic = Traffic(envoy.url(PORT, path), rate, seconds=3600, headers=headers)
                callers[variant, who] = stack.enter_context(traffic)

        for count in range(1, EDITS + 1):
            edit()
            time.sleep(chance.choice([0.03, 0.06, 0.15, 0.5]))
            if count % RESTART_EVERY == RESTART_EVERY // 2:
                server.kill()
                restarts += 1
                edit()
                server.start()
                time.sleep(chance.choice([0.5, 3]))
        edit(last=rule("z"))
        for variant in envoys:
            callers[variant, "anyone"].wait_for({"z"})

        stop.set()
        wrong = {
            key: Counter((a.status, a.body[:80]) for a in answers if a.status != right)
            for key, traffic in callers.items()
            for answers, right in [(list(traffic.answers), 403 if key[1] == "denied" else 200)]
        }
        assert {key: found for key, found in wrong.items() if found} == {}
        assert all(len(traffic.answers) > EDITS for traffic in callers.values())
        assert [set(each.result()) for each in over_tls.values()] == [{200}, {200}]
        assert [envoy.rejections() for envoy in envoys.values()] == [{}, {}]
