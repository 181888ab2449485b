"""Sends traffic through real Envoys, and writes the tables and charts of the manual."""

import argparse
import os
import platform
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import msgspec

from bench.traffic import ailments
from bench.traffic.live import SETUPS, Live
from bench.traffic.loop_report import HEALED, draw_loop, loop_misses, write_loop_table
from bench.traffic.report import Results, draw, write_tables
from bench.traffic.scenes import DEMANDS, LAYOUTS, METHODS, SCENES, row
from bench.traffic.volumes import volumes
from xds.demo.envoy import find_envoy

_RESULTS = Path(__file__).with_name("results.json")
_ALL = ["balanced", "loop", "matrix", "bytes", *SCENES, *SETUPS]
_AT_ONCE, _AT_ONCE_GRPC = 9, 4  # scenes, of some 150 requests a second each
_DOCS = Path(__file__).parents[2] / "docs"


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.traffic", description=__doc__)
    parser.add_argument(
        "--scene",
        action="append",
        choices=_ALL,
        help="Repeatable; the default is all. balanced and loop each stand for a group. The others"
        " keep their earlier results.",
    )
    parser.add_argument("--report", action="store_true", help="measure nothing, only write")
    args = parser.parse_args()

    results = Results()
    if _RESULTS.exists():
        results = msgspec.json.decode(_RESULTS.read_bytes(), type=Results)
    for scene in [] if args.report else _chosen(args.scene):
        _measure(scene, results)
        _RESULTS.write_bytes(msgspec.json.format(msgspec.json.encode(results)) + b"\n")
    write_tables(results, _DOCS / "performance.md")
    draw(results, _DOCS / "balanced.svg")
    write_loop_table(results, _DOCS / "performance.md")
    draw_loop(results, _DOCS / "auto-drain.svg")

    missed = [
        f"{r.layout} {r.demand} {r.method}: {miss}" for r in results.rows for miss in r.misses()
    ]
    missed += [f.what for scene in results.findings.values() for f in scene if not f.met]
    missed += loop_misses(results)
    for miss in missed:
        print("missed:", miss, file=sys.stderr)
    return int(bool(missed))


def _chosen(asked: list[str] | None) -> list[str]:
    groups = {"balanced": ["matrix", *SCENES], "loop": list(SETUPS), "bytes": ["bytes"]}
    return [scene for name in asked or groups for scene in groups.get(name, [name])]


def _measure(scene: str, results: Results) -> None:
    results.machine = _machine()
    if scene in SETUPS:
        setup, results.loop[scene] = SETUPS[scene], {}
        scenes = sorted(ailments.SCENES.items(), key=lambda item: item[1].counted[1])
        size = _AT_ONCE_GRPC if setup.grpc else _AT_ONCE
        for batch in (dict(scenes[n : n + size]) for n in range(0, len(scenes), size)):
            with Live(batch, setup) as live:
                found = live.play([name for name in batch if name in HEALED and scene == "default"])
            results.loop[scene] |= found
            print(scene, *found.items(), sep="\n", flush=True)
    elif scene == "matrix":
        results.rows = []
        for case in product(LAYOUTS, DEMANDS, METHODS):
            results.rows.append(row(*case))
            print(results.rows[-1], flush=True)
    else:
        results.findings[scene] = list((SCENES | {"bytes": volumes})[scene]())
        print(*results.findings[scene], sep="\n", flush=True)


def _machine() -> str:
    said = subprocess.run([find_envoy(), "--version"], capture_output=True, text=True).stdout
    envoy = re.search(r"/(\d+\.\d+\.\d+)", said)
    system = f"{os.cpu_count()} {platform.machine()} cores under {platform.system()}"
    return f"{system}, with Envoy {envoy[1] if envoy else 'of an unknown version'}"


if __name__ == "__main__":
    sys.exit(main())
