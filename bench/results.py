"""Samples by run and scene, kept in one file so that scenes can be measured again singly."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import NamedTuple, Self

import msgspec

# Times are in seconds, and memory is in MiB.
Sample = dict[str, float]


class Key(NamedTuple):
    size: str
    variant: str
    server: str = "zonewise"

    def __str__(self) -> str:
        return "/".join(self)


class Outcome(msgspec.Struct):
    """Of one server at one size. `cannot_hold` says why it was stopped, if it was."""

    scenes: dict[str, list[Sample]] = {}
    cannot_hold: str = ""


class Figure(NamedTuple):
    median: float
    least: float
    most: float

    @classmethod
    def of(cls, values: list[float]) -> Self | None:
        return cls(median(values), min(values), max(values)) if values else None


class Results(msgspec.Struct):
    machine: str = ""
    runs: dict[str, Outcome] = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()

    def write(self, path: Path) -> None:
        """One sample a line, so that a diff can be read."""
        text = msgspec.json.format(msgspec.json.encode(self, order="sorted"), indent=1).decode()
        path.write_text(re.sub(r"\{[^{}\[]*\}", lambda m: " ".join(m[0].split()), text) + "\n")

    def add(self, key: Key, asked: tuple[str, ...], outcome: Outcome) -> None:
        """A scene that was asked for and did not finish loses its earlier samples."""
        scenes = {name: old for name, old in self.outcome(key).scenes.items() if name not in asked}
        for name, samples in outcome.scenes.items():
            scenes[name] = [{k: round(v, 5) for k, v in sample.items()} for sample in samples]
        self.runs[str(key)] = Outcome(scenes, outcome.cannot_hold)
        self.machine = _machine()

    def outcome(self, key: Key) -> Outcome:
        return self.runs.get(str(key), Outcome())

    def samples(self, key: Key, scene: str) -> list[Sample]:
        return self.outcome(key).scenes.get(scene, [])

    def figure(self, key: Key, scene: str, measure: str) -> Figure | None:
        if measure in ("peak_rss", "stall"):  # the worst of all scenes
            everything = [s for samples in self.outcome(key).scenes.values() for s in samples]
            peaks = [s[measure] for s in everything if measure in s]
            return Figure.of([max(peaks)] if peaks else [])
        return Figure.of([s[measure] for s in self.samples(key, scene) if measure in s])


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    modules = (Path(__file__).parent / "go/go.mod").read_text()
    go = dict(re.findall(r"(?m)(^go|go-control-plane|grpc) v?([\d.]+)", modules))
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, {memory:.0f} GiB,"
        f" Linux; Python {platform.python_version()}, grpcio {version('grpcio')}; Go {go['go']},"
        f" go-control-plane {go['go-control-plane']}, grpc-go {go['grpc']}"
    )
