"""The control loop against modelled pods, over random layouts, rates, delays and faults.

Each run has a seed, and is compared with the same run with the loop off. Exits with 1 if a run
breaks a rule.
"""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from math import ceil, exp, log
from pathlib import Path
from random import Random
from statistics import mean

from bench.traffic.ailments import Fault
from bench.traffic.blocks import replace_blocks
from bench.traffic.model import Simulation, World

_PAGE = Path(__file__).parents[2] / "docs/performance.md"
KINDS = (
    "errors",
    "slow",
    "hang",
    "weak",
    "one pod",
    "two zones",
    "every zone",
    "clients",
    "overload",
    "rollout",
)
MOST_HARM = 0.05  # of all requests, failed or slow beyond those with the loop off
MOST_CROSSING = 0.005  # of a healthy hour's requests, beyond those with the loop off
_START, _END, _AFTER = 20, 110, 20  # seconds


@dataclass(frozen=True)
class Run:
    seed: int
    kind: str
    bad: float  # shares of the requests while the fault lasts, and for a while after
    bad_if_off: float
    crossing: float  # beyond that with the loop off

    @property
    def harm(self) -> float:
        return self.bad - self.bad_if_off


def healthy_world(random: Random, busiest: float = 0.85, mode: str = "") -> World:
    def between(low: float, high: float) -> float:
        return exp(random.uniform(log(low), log(high)))

    pods = tuple(random.randint(1, 6) for _ in range(random.choice((2, 3, 3, 3, 4, 6))))
    rate, work = between(6, 300) / len(pods), between(0.005, 0.5)
    rates = tuple(round(rate * between(0.5, 2), 1) for _ in pods)
    mode = mode or random.choice(("PreferZone", "PreferZone", "PreferZone", "Balanced", "Disabled"))
    most = max(rate / count for rate, count in zip(rates, pods, strict=True))
    most = most if mode == "PreferZone" else 1.1 * sum(rates) / sum(pods)
    outliers = random.choice((0, 0, 0.001, 0.01))
    utilization = random.uniform(0.2, busiest) / (1 + 29 * outliers)
    slots = ceil(most * work / utilization)
    work = min(0.5, slots * utilization / most)
    return World(
        pods=pods,
        rates=rates,
        slots=slots,
        work=round(work, 4),
        timeout=round(max(1, work * between(8, 60)), 1),
        mode=mode,
        failing=random.choice((0, 0, 0.005, 0.03)),
        spread=random.choice((0, 0.3, 0.6)),
        outliers=outliers,
        timed=random.random() < 0.85,
        by_pod=random.random() < 0.9,
        proxies=random.choice((1, 1, 2, 3)),
        replicas=random.choice((1, 1, 2)),
        delay=random.choice((0, 0, 0.5, 1)),
        report_delay=random.choice((0, 0, 0.5, 1)),
    )


def faulty_world(seed: int) -> World:
    random, kind = Random(seed), KINDS[seed % len(KINDS)]
    world = replace(healthy_world(random), seconds=_END + _AFTER)
    zones = random.sample(range(len(world.pods)), len(world.pods))
    if kind == "rollout":
        return replace(world, rollout=random.uniform(1, 6), cold=random.uniform(2, 8))
    if kind == "overload":
        hot = random.uniform(1.5, 5)
        rates = (rate * (hot if n == zones[0] else 1) for n, rate in enumerate(world.rates))
        return replace(world, rates=tuple(rates))
    ailments = {
        "errors": Fault(failing=random.uniform(0.2, 1), status=random.choice((503, 503, 429))),
        "slow": Fault(slower=random.uniform(4.5, 20)),
        "hang": Fault(hangs=True),
    }
    fault = ailments.get(kind) or random.choice(list(ailments.values()))
    if kind == "weak":
        fault = Fault(strength=random.uniform(0.15, 0.7))
    count = {"two zones": 2, "every zone": len(zones)}.get(kind, 1)
    fault = replace(fault, zones=tuple(zones[:count]), start=_START, end=_END)
    fault = replace(fault, pods=1 if kind == "one pod" else None, of_clients=kind == "clients")
    return replace(world, faults=(fault,))


def faulty_run(seed: int) -> Run:
    on, off = (Simulation(faulty_world(seed), mode, seed).run() for mode in ("Enabled", "Disabled"))
    crossing = on.share(on.crossing, _START) - off.share(off.crossing, _START)
    bad, bad_if_off = on.share(on.bad, _START), off.share(off.bad, _START)
    return Run(seed, KINDS[seed % len(KINDS)], bad, bad_if_off, crossing)


def healthy_run(seed: int, seconds: float = 3600) -> float:
    """The share of noisy traffic that crosses zones while no zone is short of capacity."""
    world = healthy_world(Random(seed), 0.4, "PreferZone")
    world = replace(world, swell=0.2, seconds=seconds)
    if (rate := sum(world.rates)) > 100:  # for the time that it takes
        world = replace(world, rates=tuple(each * 100 / rate for each in world.rates))
    trace = Simulation(world, "Enabled", seed).run()
    return trace.share(trace.crossing)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.traffic.simulation", description=__doc__)
    parser.add_argument("--runs", type=int, default=1400, help="with a fault")
    parser.add_argument("--hours", type=int, default=10, help="healthy runs of an hour each")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--write", action="store_true", help="put the table in the manual")
    args = parser.parse_args()

    seeds = range(args.first_seed, args.first_seed + args.hours)
    with ProcessPoolExecutor() as pool:
        runs = list(pool.map(faulty_run, range(seeds.start, seeds.start + args.runs), chunksize=10))
        hours = dict(zip(seeds, pool.map(healthy_run, seeds), strict=True))
    lines = list(_table(runs))
    if hours:
        mean_hour, worst = mean(hours.values()), max(hours.values())
        lines.append(
            f"Of {len(hours)} healthy, noisy hours, the mean sends {mean_hour:.2%} of its requests"
            f" across zones, and the worst {worst:.2%}."
        )
    print(*lines, sep="\n")
    if args.write:
        replace_blocks(_PAGE, {"simulation": lines})
    broken = [
        f"seed {run.seed}, {run.kind}: {run.bad:.1%} failed or slow, against {run.bad_if_off:.1%}"
        for run in runs
        if run.harm > MOST_HARM
    ]
    broken += [
        f"seed {n}: {x:.2%} of a healthy hour crossed"
        for n, x in hours.items()
        if x > MOST_CROSSING
    ]
    print(*broken, sep="\n", file=sys.stderr)
    return int(bool(broken))


def _table(runs: list[Run]) -> Iterator[str]:
    if not runs:
        return
    yield "| Fault | Runs | Failed or slow, off | On | More across zones | Worst run, off | On |"
    yield "|---|---:|---:|---:|---:|---:|---:|"
    for kind in KINDS:
        if found := [run for run in runs if run.kind == kind]:
            worst = max(found, key=lambda run: run.harm)
            means = (
                mean(getattr(r, name) for r in found) for name in ("bad_if_off", "bad", "crossing")
            )
            shares = " | ".join(f"{x:.1%}" for x in (*means, worst.bad_if_off, worst.bad))
            yield f"| {kind} | {len(found)} | {shares} |"
    harmed = sum(run.harm > MOST_HARM for run in runs)
    yield ""
    points = f"{100 * MOST_HARM:.0f} points"
    yield f"Over {points} worse than with the loop off: {harmed} of {len(runs)} runs."


if __name__ == "__main__":
    sys.exit(main())
