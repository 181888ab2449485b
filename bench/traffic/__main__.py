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

from bench.traffic import sickness
from bench.traffic.report import Results, draw, write_tables
from bench.traffic.scenes import DEMANDS, LAYOUTS, METHODS, SCENES, row
from bench.traffic.sick_report import draw_sick, write_sick_tables
from xds.demo.envoy import find_envoy

_RESULTS = Path(__file__).with_name("results.json")
_ALL = ["balanced", "sick", "matrix", *SCENES, *sickness.SCENES]
_DOCS = Path(__file__).parents[2] / "docs"


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.traffic", description=__doc__)
    parser.add_argument(
        "--scene",
        action="append",
        choices=_ALL,
        help="Repeatable; the default is all. balanced and sick each stand for a group. The others"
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
    write_sick_tables(results, _DOCS / "auto-drain.md")
    draw_sick(results, _DOCS / "auto-drain.svg")

    missed = [
        f"{r.layout} {r.demand} {r.method}: {miss}" for r in results.rows for miss in r.misses()
    ]
    missed += [f.what for scene in results.findings.values() for f in scene if not f.met]
    missed += [f"{name}: {miss}" for name, r in results.sick.items() for miss in r.misses(name)]
    for miss in missed:
        print("missed:", miss, file=sys.stderr)
    return int(bool(missed))


def _chosen(asked: list[str] | None) -> list[str]:
    groups = {"balanced": ["matrix", *SCENES], "sick": list(sickness.SCENES)}
    return [scene for name in asked or groups for scene in groups.get(name, [name])]


def _measure(scene: str, results: Results) -> None:
    results.machine = _machine()
    if scene in sickness.SCENES:
        results.sick[scene] = sickness.sick_row(scene)
        print(scene, results.sick[scene], flush=True)
    elif scene == "matrix":
        results.rows = []
        for case in product(LAYOUTS, DEMANDS, METHODS):
            results.rows.append(row(*case))
            print(results.rows[-1], flush=True)
    else:
        results.findings[scene] = list(SCENES[scene]())
        print(*results.findings[scene], sep="\n", flush=True)


def _machine() -> str:
    said = subprocess.run([find_envoy(), "--version"], capture_output=True, text=True).stdout
    envoy = re.search(r"/(\d+\.\d+\.\d+)", said)
    system = f"{os.cpu_count()} {platform.machine()} cores under {platform.system()}"
    return f"{system}, with Envoy {envoy[1] if envoy else 'of an unknown version'}"


if __name__ == "__main__":
    sys.exit(main())
