"""Builds the Go programs, and has load generators play runs."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE

import msgspec

from bench.plan import Run
from bench.results import Outcome

_HERE = Path(__file__).parent
BINARIES = _HERE.parent / ".tools/bench"

COMMANDS = {
    "zonewise": [sys.executable, "-m", "xds", "serve", "--kubernetes"],
    "common": [str(BINARIES / "peer"), "common"],
    "tuned": [str(BINARIES / "peer"), "tuned"],
    "floor": [sys.executable, str(_HERE / "floor.py")],
}


class Failed(Exception):
    """A server crashed, or a proxy was sent something wrong."""


def build(*programs: str) -> None:
    """Builds these programs of bench/go, or else all."""
    command = ["go", "build", "-tags", "vtprotobuf", "-o", f"{BINARIES}/"]
    command += [f"./{name}" for name in programs or ["..."]]
    subprocess.run(command, cwd=_HERE / "go", check=True)


def take_turns(runs: Sequence[tuple[Run, list[str]]]) -> list[Outcome]:
    """Plays one repetition of each run in turn, while the other servers idle.

    A machine's speed drifts from minute to minute, and this way it drifts alike for them all.
    """
    if runs[0][0].scenes == ("routes",):
        from bench.routes import change_routes

        return [change_routes(run.flags["routes"], run.flags["samples"]) for run, _ in runs]
    with ExitStack() as stack:
        players = [_Player(stack, run, server) for run, server in runs]
        longest = max((run.scenes for run, _ in runs), key=len)
        while scenes := [player.next_scene for player in players if player.next_scene]:
            scene = next((s for s in ("start", "connect", *longest) if s in scenes), scenes[0])
            for player in players:
                if player.next_scene == scene:
                    player.take_turn()
        return [player.outcome for player in players]


def play_gateway(runs: Sequence[Run]) -> list[Outcome]:
    """In namespaces of its own, since Envoy Gateway listens on every address."""
    command = [_HERE.parent / "e2e/isolate", sys.executable, "-m", "bench.gateway"]
    command += [run.key.server for run in runs]
    command += [f"--{flag}={value}" for flag, value in runs[0].flags.items()]
    done = subprocess.run(command, cwd=_HERE.parent, stdout=PIPE, env=_environment())
    if done.returncode:
        raise Failed(f"{runs[0].key.size}: see above")
    return msgspec.json.decode(done.stdout, type=list[Outcome])


def _environment() -> dict[str, str]:
    """An installed program has its bytecode, and does not compile at every start."""
    return {k: value for k, value in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


class _Player:
    """A load generator with its server."""

    def __init__(self, stack: ExitStack, run: Run, server: list[str]) -> None:
        command = [
            str(BINARIES / "load"),
            f"-variant={run.key.variant}",
            f"-scenes={','.join(run.scenes)}",
            f"-unchecked={run.key.server == 'floor'}",
            *(f"-{flag}={value}" for flag, value in run.flags.items()),
            "--",
            *server,
        ]
        self.next_scene = ""
        self.outcome = Outcome()
        self._key = run.key
        self._log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._process = stack.enter_context(
            subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=self._log, env=_environment())
        )
        stack.callback(self._process.kill)  # its server dies with it
        self._listen()

    def take_turn(self) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b"\n")
        self._listen()

    def _listen(self) -> None:
        assert self._process.stdout
        line = self._process.stdout.readline().strip()
        self.next_scene = line.decode() if line.isalpha() else ""
        if self.next_scene:
            return
        if self._process.wait():
            self._log.seek(0)
            raise Failed(f"{self._key}:\n{self._log.read()[-4000:].decode(errors='replace')}")
        self.outcome = msgspec.json.decode(line, type=Outcome)
