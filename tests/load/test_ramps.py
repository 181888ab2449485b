"""Ramps between the graph and a clock that the test turns."""

from pytest import approx

from tests.priority.builders import shares
from tests.support.objects import changes, endpoint, endpoint_slice, policy, service
from xds.graph.graph import Graph
from xds.load.ramps import Ramps
from xds.model.location import Location
from xds.model.ramp import Ramp
from xds.resources.assignments import priorities_at
from xds.translate.backends.services import service_upstream


def web(ready, size=1):
    pods = enumerate("a" * size + "b")
    return endpoint_slice("web", [endpoint(f"192.0.2.{n}", z, ready=z in ready) for n, z in pods])


class Server:
    """With one proxy, in zone a."""

    def __init__(self, ready, ramp_up="20s"):
        ramped = policy("Service", "web", rampUp=ramp_up)
        self.graph = graph = Graph(changes=changes(service("web"), ramped, web(ready)))
        self.wakes = 0
        self.ramps = Ramps(graph, self._wake)
        graph.on_interest(Ramp, self.ramps.interest)
        upstream = service_upstream(graph, "shop/web:80")
        self.held = graph.hold(self, None, priorities_at, upstream, None, Location(zone="a"))
        self.at(0)

    def _wake(self):
        self.wakes += 1

    def changed(self, _):
        pass

    def apply(self, made):
        """Returns the share of the proxy's traffic that stays in its zone."""
        self.graph.apply(made)
        self.graph.settle()
        return shares(self.held.value[0]).get("a", 0)

    def at(self, now):
        return self.apply(self.ramps.tick(now))


def test_the_update_that_brings_a_zone_back_gives_it_nothing_and_its_share_then_rises():
    server = Server(ready="b")
    assert server.apply(changes(web("ab"))) == 0
    seen = [server.at(100 + second) for second in range(0, 21, 4)]
    assert seen == approx([0, 0.2, 0.4, 0.6, 0.8, 1])
    assert not server.ramps.busy


def test_a_restart_ramps_nothing_and_more_pods_in_a_serving_zone_do_not_either():
    server = Server(ready="ab")
    assert server.at(0.1) == 1
    assert server.apply(changes(web("ab", size=5))) == 1
    assert not server.ramps.busy


def test_a_zone_lost_during_its_ramp_starts_again():
    server = Server(ready="b")
    server.apply(changes(web("ab")))
    server.at(0)
    assert server.at(10) == approx(0.5)
    assert server.apply(changes(web("b"))) == server.at(11) == 0
    assert server.apply(changes(web("ab"))) == server.at(12) == 0
    assert server.at(17) == approx(0.24)


def test_a_ramping_zone_takes_everything_at_once_if_the_others_go():
    server = Server(ready="b")
    server.apply(changes(web("ab")))
    server.at(0)
    assert server.apply(changes(web("a"))) == 1


def test_without_ramp_up_nothing_is_watched():
    server = Server(ready="b", ramp_up="0s")
    assert server.apply(changes(web("ab"))) == 1
    assert server.wakes == 0


def test_nothing_is_kept_once_no_proxy_wants_the_backend():
    server = Server(ready="b")
    server.graph.release(server, server.held)
    server.graph.apply(server.ramps.tick(1))
    assert len(server.graph) == 0
    assert not server.ramps.busy
