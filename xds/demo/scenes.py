"""What the demo does, and what it measures."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from xds.demo.pods import Pod
from xds.demo.process import Failure
from xds.demo.stage import EVEN, RATE, ZONES, Stage

THIN = (1, 5, 6)

# Seconds for an answer. Instant pods would seem to get slower whenever the machine is busy.
_USUAL, _SLOW = 0.08, 0.8
_GLANCE_SECONDS = 0.4
_MEASURE_SECONDS = 2
_TIMEOUT_SECONDS = 60


class Place(StrEnum):
    HOME = "own zone"
    AWAY = "other zones"
    BACKUP = "backup"


@dataclass(frozen=True)
class Outcome:
    places: dict[str, Counter[Place]]  # by the zone of the Envoy
    busiest: float  # the load of web's busiest pod, as a multiple of the average
    pods_used: int  # of web
    failed: int


@dataclass(frozen=True)
class Scene:
    title: str
    act: Callable[[Stage], None]
    # The table shows what is measured once this holds.
    settled: Callable[[Outcome], bool]
    about_load: bool = False
    caption: str = ""


def play(stage: Stage, scene: Scene) -> Outcome:
    failed_before = len(stage.failures)
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    scene.act(stage)
    while time.monotonic() < deadline:
        outcome = _measure(stage, _GLANCE_SECONDS, failed_before)
        if scene.settled(outcome):
            outcome = _measure(stage, _MEASURE_SECONDS, failed_before)
            if scene.settled(outcome):
                return outcome
    raise Failure(f"traffic did not settle in the scene {scene.title!r}: {outcome}")


def _measure(stage: Stage, seconds: float, failed_before: int) -> Outcome:
    observed = stage.observe(seconds)
    places = {zone: Counter[Place]() for zone in ZONES}
    load: Counter[str] = Counter()
    for zone, answers in observed.items():
        for pod in stage.host.pods:
            if count := answers[pod.name]:
                places[zone][_place(stage, pod, zone)] += count
                load[pod.name] += count
    web = [load[pod.name] for pod in stage.web if load[pod.name]]
    busiest = max(web) * len(stage.web) / sum(web) if web else 0
    return Outcome(places, busiest, len(web), len(stage.failures) - failed_before)


def _place(stage: Stage, pod: Pod, zone: str) -> Place:
    if pod in stage.backup:
        return Place.BACKUP
    return Place.HOME if pod.zone == zone else Place.AWAY


def _all_at(*wanted: Place) -> Callable[[Outcome], bool]:
    """One place for each zone's Envoy."""
    return lambda outcome: [set(p) for p in outcome.places.values()] == [{w} for w in wanted]


def _start_web(stage: Stage) -> None:
    for pod in stage.web:
        pod.start()


def _answer_in(stage: Stage, first_zone: float, others: float) -> None:
    for pod in stage.web:
        pod.slowness = first_zone if pod.zone == ZONES[0] else others


def _open(stage: Stage) -> None:
    _answer_in(stage, _USUAL, _USUAL)


def _all_but_probes_left(outcome: Outcome) -> bool:
    sick, *healthy = outcome.places.values()
    return sick[Place.AWAY] > 0.85 * sick.total() and all(set(p) == {Place.HOME} for p in healthy)


def _stop_first_zone(stage: Stage) -> None:
    stage.host.stop(*(pod for pod in stage.web if pod.zone == ZONES[0]))


def _thin(stage: Stage) -> None:
    stage.publish(THIN)
    _answer_in(stage, _USUAL, _USUAL)


def _overload(stage: Stage) -> None:
    for pod in stage.web:
        pod.capacity = RATE / 2


def _excess_left(outcome: Outcome) -> bool:
    thin, *others = outcome.places.values()
    left = thin[Place.AWAY] / (thin.total() or 1)
    return 0.5 < left < 0.85 and all(set(places) == {Place.HOME} for places in others)


_ALL_HOME = _all_at(Place.HOME, Place.HOME, Place.HOME)

SCENES = (
    Scene(
        "All pods are up",
        _open,
        lambda outcome: _ALL_HOME(outcome) and outcome.pods_used == sum(EVEN),
    ),
    Scene(
        "zone-a's pods turn ten times slower",
        lambda stage: _answer_in(stage, _SLOW, _USUAL),
        _all_but_probes_left,
        caption="They are still ready. zonewise sees it in the load reports, and leaves a probe.",
    ),
    Scene("They recover", lambda stage: _answer_in(stage, _USUAL, _USUAL), _ALL_HOME),
    Scene(
        "zone-a's pods stop",
        _stop_first_zone,
        _all_at(Place.AWAY, Place.HOME, Place.HOME),
    ),
    Scene(
        "All other pods stop",
        lambda stage: stage.host.stop(*stage.web),
        _all_at(Place.BACKUP, Place.BACKUP, Place.BACKUP),
    ),
    Scene("The pods come back", _start_web, _ALL_HOME),
    Scene(
        f"zone-a has only {THIN[0]} of {sum(THIN)} pods",
        _thin,
        lambda outcome: _ALL_HOME(outcome) and outcome.pods_used == sum(THIN),
        about_load=True,
    ),
    Scene(
        "That pod can take only half of it",
        _overload,
        _excess_left,
        caption="It keeps what it can bear, and the rest crosses zones. No policy has been set.",
    ),
    Scene(
        "The same, with mode: Balanced",
        lambda stage: stage.publish(THIN, "Balanced"),
        lambda outcome: Place.AWAY in outcome.places[ZONES[0]] and outcome.busiest < 1.3,
        about_load=True,
    ),
)
