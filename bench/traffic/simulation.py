"""Automatic drains in closed loop, over random layouts, rates, delays and faults.

Each run has a seed. Its fault lasts two minutes, and it is compared with the same run with
automatic drains off. Exits with 1 if a run breaks a rule.
"""

import argparse
import logging
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from math import exp, log
from pathlib import Path
from random import Random
from statistics import mean

from bench.traffic.blocks import replace_blocks
from bench.traffic.model import Fault, Simulation, Trace, World

_PAGE = Path(__file__).parents[2] / "docs/auto-drain.md"
KINDS = ("errors", "slow", "hang", "weak", "two zones", "every zone", "clients")
MOST_HARM = 0.05  # of all requests, failed or slow beyond those with drains off
MOST_RELAPSES = 4  # in one fault. Each waits twice as long as the last


@dataclass(frozen=True)
class Run:
    seed: int
    kind: str
    world: World
    bad: float  # shares of the requests while the fault lasts, and for 20 s after
    bad_if_off: float
    relapses: int
    too_many_zones: bool
    disagreement: float  # the longest time for which replicas differed, in steps

    @property
    def harm(self) -> float:
        return self.bad - self.bad_if_off

    def broken_rules(self) -> Iterator[str]:
        if self.harm > MOST_HARM:
            yield f"{self.bad:.1%} failed or slow, against {self.bad_if_off:.1%} with drains off"
        if self.relapses > MOST_RELAPSES:
            yield f"it oscillates, with {self.relapses} relapses"
        if self.too_many_zones:
            yield "more than one zone in three was drained"
        if self.disagreement > 6:
            yield "replicas disagreed for over 3 s"


def healthy_world(random: Random) -> World:
    def between(low: float, high: float) -> float:
        return exp(random.uniform(log(low), log(high)))

    zones = random.choice((3, 3, 3, 3, 4, 6))
    pods = tuple(random.randint(1, 6) for _ in range(zones))
    rate, latency = between(3, 300), between(0.005, 0.5)
    return World(
        pods=pods,
        rates=tuple(round(rate * between(0.5, 2), 1) for _ in pods),
        mode=random.choice(("PreferZone", "PreferZone", "Balanced", "Disabled")),
        utilization=round(random.uniform(0.2, 0.85), 2),
        latency=round(latency, 3),
        failing=random.choice((0, 0, 0.005, 0.03)),
        outliers=random.choice((0, 0, 0.001, 0.01)),
        timeout=round(max(1, latency * between(8, 60)), 1),
        timed=random.random() < 0.8,
        proxies=random.choice((1, 1, 2, 3)),
        replicas=random.choice((1, 1, 2)),
        delay=random.choice((0, 0, 0.5, 1)),
    )


def fault_of(kind: str, world: World, random: Random) -> Fault:
    zones = random.sample(range(len(world.pods)), len(world.pods))
    ailments = {
        "errors": Fault(failing=round(random.uniform(0.2, 1), 2)),
        "slow": Fault(slower=round(random.uniform(4.5, 20), 1)),
        "hang": Fault(hangs=True),
    }
    if kind == "weak":
        return Fault((zones[0],), strength=round(random.uniform(0.15, 0.7), 2))
    fault = ailments.get(kind) or random.choice(list(ailments.values()))
    count = {"two zones": 2, "every zone": len(zones)}.get(kind, 1)
    return replace(fault, zones=tuple(zones[:count]), of_clients=kind == "clients")


def faulty_run(seed: int) -> Run:
    random, kind = Random(seed), KINDS[seed % len(KINDS)]
    world = healthy_world(random)
    world = replace(world, fault=fault_of(kind, world, random), seconds=170)
    on, off = (Simulation(world, mode, seed).run() for mode in ("Enabled", "Disabled"))
    differing = groupby(any(each != replicas[0] for each in replicas) for replicas in on.drained)
    return Run(
        seed,
        kind,
        world,
        on.share(on.bad, world.fault.start),
        off.share(off.bad, world.fault.start),
        max(relapses(on, zone) for zone in range(len(world.pods))),
        any(len(each) > len(world.pods) // 3 for replicas in on.drained for each in replicas),
        max((len(list(steps)) for differ, steps in differing if differ), default=0),
    )


def healthy_run(seed: int, seconds: float = 3600) -> bool:
    """Whether noisy traffic, in which no zone is short of capacity, leaves every zone alone."""
    world = replace(healthy_world(Random(seed)), swell=0.2, utilization=0.3, seconds=seconds)
    return not any(any(replicas) for replicas in Simulation(world, "Enabled", seed).run().drained)


def relapses(trace: Trace, zone: int) -> int:
    """How often a zone was cut again after it had been given more."""
    percents = [percent for percent, _ in groupby(trace.percents(zone))]
    deeper = [after > before for before, after in pairwise(percents)]
    return sum(second and not first for first, second in pairwise(deeper))


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.traffic.simulation", description=__doc__)
    parser.add_argument("--runs", type=int, default=2100, help="with a fault")
    parser.add_argument("--hours", type=int, default=20, help="healthy runs of an hour each")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    args = parser.parse_args()
    logging.disable(logging.WARNING)

    seeds = range(args.first_seed, args.first_seed + args.hours)
    with ProcessPoolExecutor() as pool:
        runs = list(pool.map(faulty_run, range(seeds.start, seeds.start + args.runs), chunksize=20))
        left_alone = dict(zip(seeds, pool.map(healthy_run, seeds), strict=True))
    drained = [seed for seed in seeds if not left_alone[seed]]
    lines = [
        *_table(runs),
        "",
        f"Healthy, noisy hours with a drain: {len(drained)} of {len(seeds)}.",
    ]
    print(*lines, sep="\n")
    if args.write:
        replace_blocks(_PAGE, {"simulation": lines})
    broken = [f"seed {r.seed}, {r.kind}: {rule}" for r in runs for rule in r.broken_rules()]
    broken += [f"seed {seed}: a healthy zone was drained" for seed in drained]
    print(*broken, sep="\n", file=sys.stderr)
    return int(bool(broken))


def _table(runs: list[Run]) -> Iterator[str]:
    if not runs:
        return
    yield "| Fault | Runs | Failed or slow, off | On | Worst run, off | On | Most relapses |"
    yield "|---|---:|---:|---:|---:|---:|---:|"
    for kind in KINDS:
        if found := [run for run in runs if run.kind == kind]:
            worst = max(found, key=lambda run: run.harm)
            means = (mean(run.bad_if_off for run in found), mean(run.bad for run in found))
            shares = " | ".join(f"{x:.1%}" for x in (*means, worst.bad_if_off, worst.bad))
            yield f"| {kind} | {len(found)} | {shares} | {max(run.relapses for run in found)} |"
    worst, harmed = max(runs, key=lambda run: run.harm), sum(run.harm > MOST_HARM for run in runs)
    yield ""
    yield f"Over {100 * MOST_HARM:.0f} points worse than with drains off: {harmed} of {len(runs)}."
    yield (
        f"The worst is seed {worst.seed}, with {sum(worst.world.rates):.0f} requests a second"
        f" in all and pods {worst.world.utilization:.0%} busy before the fault."
    )


if __name__ == "__main__":
    sys.exit(main())
