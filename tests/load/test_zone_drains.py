"""ZoneDrains as time passes, on a clock that the test turns."""

import asyncio
import time

import pytest
from pytest import approx

from tests.priority.builders import shares
from tests.support.drains import zone_drain
from tests.support.manifests import parse_problems
from tests.support.objects import changes, endpoint, endpoint_slice, policy, service, to_yaml
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.drain import ZoneDrain
from xds.load.zone_drains import DrainTimer, ZoneDrains
from xds.model.backend import BackendName
from xds.model.drain import DrainState, ManualDrains, Phase, timestamp
from xds.model.location import Location
from xds.model.ramp import Measured
from xds.model.ref import Ref
from xds.resources.assignments import priorities_at
from xds.sources.files.catalog import Catalog
from xds.status.drains import drain_problems, drain_status
from xds.translate.backends.services import service_upstream

START = 1_800_000_000
HOUR = 3600


def service_in(name, zones):
    members = [endpoint(f"192.0.2.{n}", zone) for n, zone in enumerate(zones)]
    return service(name), endpoint_slice(name, members)


class World:
    def __init__(self, *objects):
        self.graph = Graph(changes=changes(*service_in("web", "ab"), *objects))
        self.drains = ZoneDrains(self.graph)
        self.wait_until(0)

    def wait_until(self, seconds):
        self.now = START + seconds
        self.graph.apply(self.drains.advance(self.now))

    def apply(self, drain):
        self.graph.apply(changes(drain))
        self.wait_until(self.now - START)

    def delete(self):
        self.graph.apply([Change(ZoneDrain, ("", "a"), None)])
        self.wait_until(self.now - START)

    def local_at(self, seconds):
        """The share of zone a's requests that stay there."""
        self.wait_until(seconds)
        upstream = service_upstream(self.graph, "shop/web:80")
        return shares(priorities_at(self.graph, upstream, None, Location(zone="a"))[0]).get("a", 0)

    def status(self):
        return drain_status(self.graph, self.graph.get(ZoneDrain, "", "a"))


def drain(seconds, **spec):
    return zone_drain("a", seconds, now=START, **spec)


RAMP = policy("Service", "web", rampUp="100s")


def test_by_default_it_fades_over_ten_seconds_where_there_is_traffic():
    world = World(drain(HOUR))
    world.graph.apply(
        [Change(Measured, (BackendName(Ref("Service", "shop", "web"), 80),), Measured())]
    )
    assert [world.local_at(HOUR + n) for n in (0, 4, 10)] == approx([0, 0.4, 1])


def test_a_zone_that_came_back_without_traffic_stays_back_when_traffic_begins():
    world = World(drain(HOUR))
    assert world.local_at(HOUR + 1) == 1
    web = BackendName(Ref("Service", "shop", "web"), 80)
    world.graph.apply([Change(Measured, (web,), Measured(START + HOUR + 2))])
    assert world.local_at(HOUR + 3) == 1


def test_it_ends_when_it_expires_and_then_needs_no_timer():
    world = World(drain(HOUR))
    assert world.drains.due == START + HOUR
    assert [world.local_at(HOUR - 1), world.local_at(HOUR)] == [0, 1]
    world.local_at(HOUR + 10)  # until then it fades for the backends that have traffic
    assert (world.drains.due, world.graph.get(ManualDrains)) == (None, None)


def test_it_fades_under_ramp_up_alike_on_a_replica_that_starts_meanwhile():
    world = World(drain(HOUR, percent=80), RAMP)
    assert [world.local_at(HOUR + t) for t in (0, 50, 100)] == approx([0.2, 0.6, 1])
    assert World(drain(-50, percent=80), RAMP).local_at(0) == approx(0.6)


def test_a_deleted_or_lessened_drain_fades_too():
    world = World(drain(HOUR), RAMP)
    world.apply(drain(HOUR, percent=30))
    assert [world.local_at(t) for t in (0, 50, 90)] == approx([0, 0.5, 0.7])
    world.wait_until(1000)
    world.delete()
    assert [world.local_at(1000 + t) for t in (0, 50, 100)] == approx([0.7, 0.85, 1])
    assert world.drains.due is None


def test_an_extended_drain_leaves_nothing_to_fade():
    world = World(drain(HOUR), RAMP)
    world.apply(drain(2 * HOUR))
    assert len(world.graph.get(ManualDrains).drains) == 1
    assert world.local_at(HOUR + 10) == 0


@pytest.mark.parametrize(("namespaces", "local"), [(["shop", "pay"], 0), (["pay"], 1)])
def test_it_can_be_limited_to_namespaces(namespaces, local):
    assert World(drain(HOUR, namespaces=namespaces)).local_at(1) == local


def test_one_that_ends_too_late_is_refused_and_does_not_begin_by_itself():
    assert World(drain(72 * HOUR)).local_at(1) == 0
    world = World(drain(73 * HOUR))
    assert [world.local_at(hours * HOUR) for hours in (0, 2, 72)] == [1, 1, 1]
    (problem,) = drain_problems(world.graph)
    assert str(problem).startswith("ZoneDrain a: spec.expiresAt: is more than 72 hours ahead")
    assert [c.status for c in world.status().conditions] == ["False", "False"]


def test_nor_does_it_begin_with_a_restart_if_a_cluster_knows_its_age():
    old = drain(HOUR)
    old["metadata"] |= {"creationTimestamp": timestamp(START - 100 * HOUR), "generation": 1}
    assert World(old).local_at(0) == 1


@pytest.mark.parametrize(("edited", "local"), [(-100 * HOUR, 1), (-HOUR, 0)])
def test_a_restart_judges_an_edited_drain_by_the_time_of_the_edit(edited, local):
    def write(at, part):
        return {"manager": part, "time": timestamp(START + at), "fieldsV1": {f"f:{part}": {}}}

    old = drain(HOUR)
    old["metadata"] |= {
        "creationTimestamp": timestamp(START - 200 * HOUR),
        "generation": 2,
        "managedFields": [write(edited, "spec"), write(-1, "status"), write(-1, "metadata")],
    }
    assert World(old).local_at(0) == local


@pytest.mark.parametrize(("hours", "phase"), [(100, Phase.REFUSED), (60, Phase.ACTIVE)])
def test_a_restart_judges_a_drain_in_a_file_by_when_it_was_saved(tmp_path, hours, phase):
    (tmp_path / "drain.yaml").write_text(to_yaml(zone_drain("a", hours * HOUR)))
    graph = Graph(changes=Catalog.of([tmp_path]).changes())
    graph.apply(ZoneDrains(graph).advance(time.time() + 50 * HOUR))
    assert graph.get(DrainState, "a").phase is phase


def test_an_edit_that_is_refused_leaves_the_drain_as_it_was():
    world = World(drain(HOUR))
    world.apply(drain(100 * HOUR))
    assert "the version before it holds until" in drain_problems(world.graph)[0].cause
    assert [world.local_at(HOUR - 1), world.local_at(HOUR)] == [0, 1]


def test_its_status_says_what_moved_and_what_could_not():
    world = World(drain(HOUR), *service_in("lone", "a"), *service_in("far", "b"))
    status = world.status()
    assert (status.moved, status.stranded) == (("shop/web:80",), ("shop/lone:80",))
    world.wait_until(HOUR)
    assert (world.status().conditions[1].reason, world.status().moved) == ("Expired", None)


@pytest.mark.parametrize(
    "time", ["2027-01-01T12:00:00", "2027-01-01", "1h", "2027-13-01T00:00:00Z"]
)
def test_a_time_that_is_none_or_has_no_time_zone_is_refused(time):
    (problem,) = parse_problems(to_yaml(drain(0, expiresAt=time)))
    assert f"expiresAt '{time}' is not a date and time with a time zone" in problem


@pytest.mark.parametrize("time", ["2027-01-15T09:00:00Z", "2027-01-15 11:00:00+02:00"])
def test_a_time_may_be_unquoted_and_in_any_time_zone(time):
    written = to_yaml(drain(0, expiresAt="TIME")).replace("TIME", time)
    assert World(written).drains.due == START + HOUR


def test_a_starting_server_knows_its_drains_once_its_first_round_has_settled():
    async def first_round():
        graph = Graph()
        DrainTimer(graph, submit=lambda changes: None)
        graph.apply(changes(zone_drain("a")))
        graph.settle()
        return graph.get(ManualDrains)

    assert [each.zone.zone for each in asyncio.run(first_round()).drains] == ["a"]
