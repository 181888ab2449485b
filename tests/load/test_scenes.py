"""The scenes of bench/traffic: simulated, and through real Envoys with no policy or flag."""

import socket
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from statistics import mean

import pytest

from bench.traffic.ailments import SCENES, Fault, Scene
from bench.traffic.live import SETUPS, ZONES, Live
from bench.traffic.model import Simulation, World
from bench.traffic.simulation import MOST_HARM
from tests.support import objects
from tests.support.envoy import Envoy
from tests.support.pods import Pods
from tests.support.server import Server, eventually
from tests.support.sockets import TcpPod, l4_route, listener
from tests.support.stage import service_of
from tests.support.traffic import Traffic

pytestmark = pytest.mark.slow


def simulated(scene, runs=5, **more):
    """The mean percents that are failed or slow, and that cross zones."""
    world = replace(World(**vars(scene)), **more)
    traces = [Simulation(world, "Enabled", seed).run() for seed in range(runs)]
    shares = ([t.share(x, *world.counted) for x in (t.bad, t.crossing)] for t in traces)
    return [round(100 * mean(column)) for column in zip(*shares, strict=True)]


@pytest.mark.parametrize("name", SCENES)
def test_on_average_a_simulated_scene_meets_its_bounds(name):
    bad, crossing = simulated(SCENES[name])
    assert bad <= SCENES[name].required[0]
    assert crossing <= SCENES[name].required[1]


@pytest.mark.parametrize("more", [{"replicas": 2}, {"by_pod": False}, {"timed": False}], ids=str)
@pytest.mark.parametrize("name", ["errors", "slow", "hang"])
def test_a_sick_zone_is_left_whatever_the_reports_hold(name, more):
    assert simulated(SCENES[name], runs=2, **more)[0] <= 5


@pytest.mark.parametrize("more", [{}, {"replicas": 2}, {"mode": "Balanced"}], ids=str)
def test_late_reports_do_not_make_it_overload_pods_that_have_no_room(more):
    late = {"delay": 0.25, "report_delay": 0.25}
    assert simulated(SCENES["full"], runs=10, **late, **more)[0] <= SCENES["full"].required[0]


def test_it_does_not_keep_overloading_them_while_the_fault_lasts():
    world = replace(World(**vars(SCENES["full"])), seconds=900, swell=0.1, delay=0.25)

    def bad(mode):
        traces = (Simulation(world, mode, seed).run() for seed in range(4))
        return mean(trace.share(trace.bad) for trace in traces)

    assert bad("Enabled") <= bad("Disabled") + MOST_HARM


def test_cold_pods_in_a_rollout_move_little_across_zones():
    assert simulated(Scene(pods=(3, 3, 3), counted=(20, 60)), rollout=4)[1] <= 3


@pytest.mark.parametrize("setup", ["default", "grpc", "replicas"])
def test_traffic_leaves_what_is_sick_and_comes_home(setup):
    """Only the status tells of the 429s, and only Envoy's own timing of the slow zone."""
    rates = (25, 25, 25)
    scenes = {
        "refusing": Scene(rates=rates, faults=(Fault(failing=1, status=429),)),
        "slow": Scene(rates=rates, faults=(Fault(slower=20),), slots=64),
        "pod": Scene(pods=(3, 3, 3), rates=rates, faults=(Fault(pods=1, failing=1),)),
    }
    with Live(scenes, SETUPS[setup]) as live:
        server = live.servers[-1]
        for name, evidence in (("refusing", "errors"), ("slow", "latency")):
            labels = {"backend": f"shop/{name}:80", "zone": ZONES[0], "evidence": evidence}
            eventually(lambda x=labels: server.metric("zonewise_zone_drain_ratio", **x) > 0.8, 60)
            eventually(lambda name=name: live.lately(name, 3).crossing > 25, 60)
        eventually(lambda: server.metric("zonewise_pod_drain_ratio", backend_pod="pod-0") > 0.8, 60)
        eventually(lambda: live.lately("pod", 3).crossing == 0, 60)
        assert "pod pod-0 in us-east-1/us-east-1a is drained" in server.log
        _, explained = server.get(f"/explain?backend=shop/pod:80&zone={ZONES[0]}")
        assert '"pod":"pod-0"' in explained.replace(" ", "")

        for clock in live.clocks.values():
            clock.healed = clock.now
        eventually(lambda: not any(live.lately(name).crossing for name in scenes), 60)
        time.sleep(1)
        assert not any(envoy.rejections() for envoy in live.envoys)


def test_no_backup_is_woken_though_a_pod_that_took_on_more_dies(tmp_path):
    with Pods() as pods:
        web = [pods.add(f"web-{n}", zone) for n, zone in enumerate(ZONES * 2)]
        site = [
            objects.gateway(),
            objects.route("web", "web", backups=["spare"]),
            *service_of("web", web),
            *service_of("spare", [pods.add("spare", ZONES[0])]),
        ]
        with (
            Server(tmp_path, *site) as server,
            Envoy(server.address, gateway="shop/edge", zone=ZONES[0]) as envoy,
            Traffic(envoy.url(10080), rate=100) as traffic,
        ):
            traffic.wait_for({"web-0", "web-3"})
            for pod in web[::3]:
                pod.fail(503)
            eventually(lambda: server.metric("zonewise_zone_drain_ratio") > 0.9, 60)
            web[1].stop()
            assert traffic.sample(300).keys() >= {"web-2", "web-4", "web-5"}
            assert "spare" not in {answer.pod for answer in traffic.answers}


def test_tcp_connections_leave_a_zone_where_they_pile_up(tmp_path):
    """Its pod takes 2 s to answer, which only the open connections show."""

    def call(address):
        with suppress(OSError), socket.create_connection((address, 11000), timeout=1) as client:
            return client.recv(100)

    with ExitStack() as stack:
        pods = [stack.enter_context(TcpPod(zone, zone)) for zone in ZONES]
        pods[0].delay = 2
        site = [
            objects.gateway(listeners=[listener("TCP", 11000)]),
            l4_route("TCPRoute", "db", "db"),
            *service_of("db", pods),
        ]
        server = stack.enter_context(Server(tmp_path, *site))
        envoys = [Envoy(server.address, gateway="shop/edge", zone=zone) for zone in ZONES]
        for envoy in envoys:
            stack.enter_context(envoy).url(11000)
        pool = stack.enter_context(ThreadPoolExecutor(100))

        first_zone = deque(maxlen=60)

        def mostly_answered():
            """Connects through each proxy for a second, and looks at the calls of 2 s before."""
            for _ in range(20):
                calls = [pool.submit(call, envoy.address) for envoy in envoys]
                first_zone.append(calls[0])
                time.sleep(0.05)
            return (
                len(first_zone) == 60 and sum(bool(first_zone[n].result()) for n in range(20)) > 14
            )

        eventually(mostly_answered, 90)
        assert server.metric("zonewise_zone_drain_ratio", evidence="in-flight") > 0.5
