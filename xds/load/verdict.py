"""Is this zone of a backend sick? A pure function of what proxies reported over the same seconds.

A zone normally serves only its own clients. So if it does worse than the other zones, it may be
sick, or its clients may send worse requests: it is only a *suspect*. Once some of those clients'
requests go to other zones, the same requests are seen in both places, and that settles it.
"""

from collections.abc import Mapping
from enum import Enum, StrEnum, auto
from math import asin, log, sqrt

from msgspec import Struct
from msgspec.structs import replace

from xds.model.location import Location
from xds.model.sickness import Sample

ENOUGH = 20  # requests on each side of a comparison
_FEWEST = 5  # with which other proxies can bear one out
_SIGMAS = 3  # how far outside chance a difference must be
_LEAST_DELAY = 10  # milliseconds; a smaller difference is not worth crossing zones for

Traffic = Mapping[tuple[Location, Location], Sample]  # by source zone and destination zone


class Thresholds(Struct, frozen=True):
    failing: float = 0.1  # this much more of its requests fail
    slower: float = 2  # or they take this many times as long

    @property
    def halved(self) -> "Thresholds":
        return Thresholds(self.failing / 2, (1 + self.slower) / 2)


class Symptom(StrEnum):
    ERRORS = "errors"
    LATENCY = "latency"
    IN_FLIGHT = "in-flight"


class Verdict(Enum):
    UNKNOWN = auto()  # too few requests
    WELL = auto()
    DOUBTFUL = auto()  # it looks worse, but chance or one proxy could explain that
    SUSPECT = auto()  # it does worse than other zones do with other clients
    SICK = auto()  # it does worse than other zones do with the same clients
    CLIENTS = auto()  # its clients do badly wherever they are served


BAD = (Verdict.SUSPECT, Verdict.SICK)


class Finding(Struct, frozen=True):
    verdict: Verdict
    here: Sample  # the zone, with its main clients
    control: Sample  # what it was compared with
    receivers: Sample  # the other zones, with their own clients if they have any
    symptom: Symptom | None = None  # a DOUBTFUL one has it if it rests on one proxy

    @property
    def evidence(self) -> str:
        here, control = self.here, self.control
        where = "for the same clients in" if self.verdict is Verdict.SICK else "in"
        if self.symptom is Symptom.ERRORS:
            facts = f"{here.failing:.0%} of requests fail, against {control.failing:.0%}"
        elif self.symptom is Symptom.LATENCY:
            facts = f"requests take {here.latency:.0f} ms, against {control.latency:.0f} ms"
        else:
            times = here.in_flight / _expected_in_flight(here, control)
            facts = f"requests stay in flight {times:.1f} times as long as"
        return f"{facts} {where} other zones"


def judge(
    reports: Mapping[str, Traffic],
    zone: Location,
    limits: Thresholds,
    enough: float = ENOUGH,
    shared: bool = True,
) -> Finding:
    """`reports` are by proxy. `shared` says that more than one proxy sends to this zone.

    Then no single proxy can make it look bad: the verdict must stand without each in turn.
    """
    total: dict[tuple[Location, Location], Sample] = {}
    for traffic in reports.values():
        for pair, sample in traffic.items():
            total[pair] = total[pair] + sample if pair in total else sample
    found = _compare(total, zone, limits, enough)
    if found.verdict not in BAD or not shared:
        return found

    for traffic in _most_influential(reports, zone):
        rest = total | {pair: total[pair] - sample for pair, sample in traffic.items()}
        second = _compare(rest, zone, limits, _FEWEST)
        if second.verdict in BAD:
            continue
        if second.verdict is Verdict.WELL and second.here.requests >= ENOUGH:
            return second
        if any(destination == zone for _, destination in traffic):
            return replace(found, verdict=Verdict.DOUBTFUL)
    return found


def _most_influential(reports: Mapping[str, Traffic], zone: Location) -> list[Traffic]:
    """If the verdict stands without each of these, it stands without any other."""
    claims = {}
    for proxy, traffic in reports.items():
        here = sum((sample for (_, to), sample in traffic.items() if to == zone), Sample())
        elsewhere = sum(sample.requests for sample in traffic.values()) - here.requests
        failed = here.failing * here.requests
        claims[proxy] = (failed, here.milliseconds, here.in_flight, here.requests, elsewhere)
    columns = zip(*claims.values(), strict=True)
    return [
        reports[proxy] for proxy in {max(zip(c, claims, strict=True))[1]: None for c in columns}
    ]


def _compare(traffic: Traffic, zone: Location, limits: Thresholds, enough: float) -> Finding:
    # Clients in another region find any zone slow, so they do not speak for it.
    senders = {
        source: sample.requests
        for (source, destination), sample in traffic.items()
        if destination == zone and _near(source, zone)
    }
    clients = max(senders, key=senders.__getitem__, default=zone)
    here = traffic.get((clients, zone), Sample())
    elsewhere = others = Sample()
    for (source, destination), sample in traffic.items():
        if destination != zone and source == clients:
            elsewhere += sample
        elif destination != zone and _near(source, destination):
            others += sample

    same_clients = elsewhere.requests >= min(enough, ENOUGH)
    control = elsewhere if same_clients else others
    symptom = None
    if here.requests < enough or control.requests < min(enough, ENOUGH):
        verdict = Verdict.UNKNOWN
    elif symptom := worse(here, control, limits):
        verdict = Verdict.SICK if same_clients else Verdict.SUSPECT
    elif looks_worse(here, control, limits):
        verdict = Verdict.DOUBTFUL
    elif not same_clients and looks_worse(here, replace(control, unanswered=0), limits):
        # The others may have been caught in a burst, and more reports will tell. Where this zone's
        # traffic was moved to, unanswered requests do count: they may be the drain's doing.
        verdict = Verdict.DOUBTFUL
    elif same_clients and others.requests and looks_worse(elsewhere + here, others, limits.halved):
        verdict = Verdict.CLIENTS
    else:
        verdict = Verdict.WELL
    return Finding(verdict, here, control, others if others.requests else elsewhere, symptom)


def looks_worse(here: Sample, control: Sample, limits: Thresholds) -> bool:
    """Past a threshold, whether by chance or not."""
    return worse(here, control, limits, sigmas=0) is not None


def worse(
    here: Sample, control: Sample, limits: Thresholds, sigmas: float = _SIGMAS
) -> Symptom | None:
    """How it is past a threshold, by more than chance would explain."""
    if not here.requests or not control.requests:
        return None
    more_failing = here.failing - control.failing
    if more_failing >= limits.failing and _fails_more(here, control, sigmas):
        return Symptom.ERRORS
    if -more_failing >= limits.failing:
        return None  # errors are quick, and beside them a healthy zone looks slow
    if here.timed and control.timed:
        ours, theirs = here.latency, control.latency
        if ours - theirs < _LEAST_DELAY or (times := ours / max(theirs, 1e-3)) < limits.slower:
            return None
        # One request's time is taken to vary by about as much as the mean.
        chance = sigmas * sqrt(1 / here.timed + 1 / control.timed)
        return Symptom.LATENCY if log(times) >= chance else None
    # Where nothing times the requests, slow ones still show: more of them are in flight at once.
    expected = _expected_in_flight(here, control)
    chance = sigmas * sqrt(1 + here.requests / control.requests) / 2
    piled_up = here.in_flight >= limits.slower * expected
    sure = sqrt(max(0, here.in_flight)) - sqrt(expected) >= chance
    return Symptom.IN_FLIGHT if piled_up and sure else None


def _fails_more(here: Sample, control: Sample, sigmas: float) -> bool:
    """A test of two proportions, on the arcsine scale, where it holds for small counts too."""
    if not sigmas:
        return True
    # The number in flight wanders, and while it rises some requests are unanswered by chance.
    wander = sqrt(2 * max(0, min(here.in_flight, here.requests)))
    failed = min(here.requests, here.errors + max(0, here.unanswered - wander))
    difference = _arcsine(failed, here) - _arcsine(control.failing * control.requests, control)
    return difference >= sigmas * sqrt(1 / here.requests + 1 / control.requests)


def _arcsine(failed: float, sample: Sample) -> float:
    return 2 * asin(sqrt((failed + 3 / 8) / (sample.requests + 3 / 4)))


def _expected_in_flight(here: Sample, control: Sample) -> float:
    """If its requests took as long as the control's. One is added, since a count may be 0."""
    return (control.in_flight + 1) * here.requests / control.requests


def _near(a: Location, b: Location) -> bool:
    return a.region == b.region or not (a.region and b.region)
