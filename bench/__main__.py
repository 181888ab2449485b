"""Measures zonewise beside Envoy Gateway and go-control-plane. Writes the table and the chart."""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench import envoy_gateway, plan
from bench.chart import draw
from bench.play import COMMANDS, Failed, build, play_gateway, take_turns
from bench.results import Results
from bench.tables import fill, further_tables, tables

_ROOT = Path(__file__).parent.parent


def _arguments() -> argparse.Namespace:
    everything = list(plan.runs())
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog="Each filter can be repeated. What they leave out keeps its earlier results.",
    )
    for flag, values in {
        "--scene": (scene for run in everything for scene in run.scenes),
        "--size": (run.key.size for run in everything),
        "--variant": plan.VARIANTS,
        "--server": (run.key.server for run in everything),
    }.items():
        parser.add_argument(flag, action="append", choices=list(dict.fromkeys(values)))
    parser.add_argument("--out", type=Path, help="a directory, in place of bench/ and docs/")
    parser.add_argument("--report", action="store_true", help="measure nothing, only write")
    return parser.parse_args()


def _chosen(args: argparse.Namespace) -> Iterator[plan.Run]:
    for run in plan.runs():
        filters = zip(run.key, (args.size, args.variant, args.server), strict=True)
        scenes = tuple(scene for scene in run.scenes if scene in (args.scene or run.scenes))
        if scenes and all(not wanted or value in wanted for value, wanted in filters):
            yield run._replace(scenes=scenes)


def _measure(runs: list[plan.Run], results: Results, path: Path) -> None:
    if not runs:
        sys.exit("no run matches all of these filters")
    if not shutil.which("go"):
        sys.exit("the load generator and the peers need Go on PATH")
    # Each proxy is a socket, and Python does not raise this limit for itself as Go does.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if any(run.key.size in plan.GATEWAY_SIZES for run in runs):
        subprocess.run([_ROOT / "e2e/install-tools"], check=True)  # first: it may empty .tools
    build()
    if any(run.key.server == "envoy-gateway" for run in runs):
        envoy_gateway.build()
    groups = plan.together(runs)
    for count, group in enumerate(groups, 1):
        sizes = ", ".join(dict.fromkeys(run.key.size for run in group))
        title = f"{count}/{len(groups)} {sizes} ({group[0].key.variant})"
        print(title, end=" ", file=sys.stderr, flush=True)
        start = time.monotonic()
        try:
            if group[0].key.size in plan.GATEWAY_SIZES:
                outcomes = play_gateway(group)
            else:
                outcomes = take_turns([(run, COMMANDS[run.key.server]) for run in group])
        except Failed as failure:
            sys.exit(f"failed: {failure}")
        print(f"{time.monotonic() - start:.0f} s", file=sys.stderr)
        for run, outcome in zip(group, outcomes, strict=True):
            if outcome.cannot_hold:
                print(f"  {run.key} cannot hold this size: {outcome.cannot_hold}", file=sys.stderr)
            results.add(run.key, run.scenes, outcome)
        results.write(path)


def main() -> None:
    args = _arguments()
    stored = (args.out or _ROOT / "bench") / "results.json"
    page = (args.out or _ROOT / "docs") / "performance.md"
    page.parent.mkdir(parents=True, exist_ok=True)
    results = Results.read(stored)
    if not args.report:
        _measure(list(_chosen(args)), results, stored)
    parts = tables(results)
    page.write_text(fill(page.read_text() if page.exists() else "", parts))
    draw(results, page.with_suffix(".svg"))
    print("\n\n".join([*parts.values(), *further_tables(results)]))


if __name__ == "__main__":
    main()
