"""Measures a real Envoy under zonewise and under Envoy Gateway, on the same objects."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench import envoy_gateway
from bench.play import Failed, build
from bench.proxy.objects import edge
from bench.proxy.rig import SERVERS, ZONEWISE, Rig
from bench.proxy.scenes import SCENES
from bench.proxy.stores import Cluster, Files
from bench.proxy.table import key, table
from bench.results import Outcome, Results, Sample
from bench.tables import fill, number
from e2e.api import ROOT
from tests.support import server


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.proxy", description=__doc__)
    add = parser.add_argument
    add("--scene", action="append", choices=SCENES, help="repeatable; by default all")
    add("--server", action="append", choices=SERVERS, help="repeatable; by default the scene's")
    add("--size", type=int, help="routes, backends or ListenerSets, in place of the scene's")
    add("--seconds", type=float, help="of traffic or of watching, in place of the scene's")
    add("--files", action="store_true", help="zonewise alone, from files, which is quicker")
    add("--program", type=Path, help="another `zonewise` command than this checkout's")
    add("--limit", type=int, default=300, metavar="SECONDS", help="for one server in one scene")
    add("--results", type=Path, metavar="FILE", help="add the figures to this JSON file")
    add("--write", action="store_true", help="add them to bench/results.json and the manual")
    args = parser.parse_args()
    if args.write and (args.size or args.seconds or args.files or args.program or args.results):
        parser.error("--write takes the scenes as they are")
    args.scene = args.scene or [name for name in SCENES if not args.files or name != "attach"]
    args.server = [ZONEWISE] if args.files else args.server or SERVERS
    return args


class _OutOfTime(Exception):
    """Not a TimeoutError, which a poll would take for one failed request."""


@contextmanager
def _time_limit(seconds: int) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise _OutOfTime(f"not finished within {seconds} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def _play(name: str, args: argparse.Namespace) -> Iterator[tuple[str, Sample]]:
    """Each server's figures. One that fails or runs out of time keeps those that it had."""
    scene = SCENES[name]
    size, seconds = args.size or scene.size, args.seconds or scene.seconds
    program = [str(args.program)] if args.program else server.ZONEWISE
    servers = [each for each in scene.servers if each in args.server]
    if not servers:
        return
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        alone = args.files or scene.servers == (ZONEWISE,)
        store = Files(directory) if alone else stack.enter_context(Cluster(directory))
        store.add(edge(), *scene.objects(size))
        for each in servers:
            figures, began = {}, time.monotonic()
            with Rig(store, each, program) as rig:
                try:
                    with _time_limit(args.limit):
                        rig.start()
                        for more in scene.play(rig, size, seconds):
                            figures |= more
                except (Failed, _OutOfTime) as failure:
                    print(f"{name}, {each}: {failure}\n{rig.logs()}", file=sys.stderr)
                    figures["unfinished"] = 1
            shown = ", ".join(f"{figure} {number(value)}" for figure, value in figures.items())
            took = f"{time.monotonic() - began:.0f} s at a load of {os.getloadavg()[0]:.1f}"
            print(f"{name} {size}, {each} ({took}): {shown}", flush=True)
            yield each, figures


def _isolate(args: argparse.Namespace) -> None:
    """Builds what needs the network, and starts this command again where there is none."""
    if not args.files:
        subprocess.run([ROOT / "e2e/install-tools"], check=True)  # first: it may empty .tools
    build("pods", "caller")
    if set(args.server) != {ZONEWISE}:
        envoy_gateway.build()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.execv(ROOT / "e2e/isolate", ["isolate", sys.executable, "-m", "bench.proxy", *sys.argv[1:]])


def main() -> int:
    args = _arguments()
    if not os.environ.get("ZONEWISE_ISOLATED"):
        _isolate(args)
    stored = ROOT / "bench/results.json" if args.write else args.results
    unfinished = False
    for name in args.scene:
        for each, figures in _play(name, args):
            unfinished |= "unfinished" in figures
            if stored:
                results = Results.read(stored)
                results.add(key(each), (name,), Outcome({name: [figures]}))
                results.write(stored)
    if args.write:
        page = ROOT / "docs/performance.md"
        page.write_text(fill(page.read_text(), {"proxy": table(Results.read(stored))}))
    return int(unfinished)


if __name__ == "__main__":
    sys.exit(main())
