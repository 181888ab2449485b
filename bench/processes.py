"""The processes of the Gateway benchmark: a server under measurement, and its proxies."""

import json
import queue
import re
import subprocess
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event, Thread
from typing import Self

import psutil

from bench.play import BINARIES, Failed
from bench.results import Sample

_LONGEST_SECONDS = 300


def cpu_seconds(pid: int) -> float:
    """The user and system time of all of a process's threads."""
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid names


class StallWatch:
    """The most CPU that the event loop's thread spends between a probe and its answer."""

    def __init__(self, admin: str) -> None:
        self.pid = 0
        self._longest = 0.0
        self._stop = Event()
        self._thread = Thread(target=self._probe, args=(HTTPConnection(admin, timeout=60),))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def take(self) -> float:
        longest, self._longest = self._longest, 0.0
        return longest

    def _probe(self, connection: HTTPConnection) -> None:
        while not self._stop.wait(0.05):
            try:
                before = self._loop_cpu()
                connection.request("GET", "/healthz")
                connection.getresponse().read()
                self._longest = max(self._longest, self._loop_cpu() - before)
            except (OSError, HTTPException):  # it is not listening yet
                connection.close()

    def _loop_cpu(self) -> float:
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e9


class Measured:
    def __init__(self, command: list[str], log: Path, stalls: StallWatch | None = None) -> None:
        self._log, self._stalls = log, stalls
        with log.open("w") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output)
        self.pid = self._process.pid
        while command[0].endswith("bwrap") and self.pid == self._process.pid and self.alive:
            self.pid = next((child.pid for child in psutil.Process(self.pid).children()), self.pid)
        if stalls:
            stalls.pid = self.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(self.pid).kill()
        self._process.wait()

    @property
    def alive(self) -> bool:
        if self._process.poll() is not None:
            raise Failed(f"the server ended:\n{self._log.read_text()[-4000:]}")
        return True

    def cpu(self) -> float:
        return cpu_seconds(self.pid)

    def rest(self, idle: float = 0.0) -> None:
        """Waits until it uses little more than its `idle` share of a core."""
        window, deadline = 0.2, time.monotonic() + _LONGEST_SECONDS
        while time.monotonic() < deadline:
            before = self.cpu()
            time.sleep(window)
            if self.cpu() - before < window * (2 * idle + 0.05):
                return

    def scrape(self, admin: str) -> float:
        before = self.cpu()
        with urllib.request.urlopen(f"http://{admin}/metrics", timeout=120) as response:
            response.read()
        return self.cpu() - before

    def figures(self) -> Sample:
        """Since the start, but for the longest stall, which is since the last call."""
        peak = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        stall = {"stall": self._stalls.take()} if self._stalls else {}
        return {"cpu": self.cpu(), "peak_rss": int(peak[0]) / 1024, **stall}


class Fleet:
    """See bench/go/fleet."""

    def __init__(self, flags: Mapping[str, object]) -> None:
        command = [str(BINARIES / "fleet"), *(f"-{flag}={value}" for flag, value in flags.items())]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        Thread(target=self._read, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def ask(self, command: str, timeout: float = _LONGEST_SECONDS) -> Sample:
        assert self._process.stdin
        self._process.stdin.write(f"{command}\n".encode())
        self._process.stdin.flush()
        return self.answer(timeout)

    def answer(self, timeout: float = _LONGEST_SECONDS) -> Sample:
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise TimeoutError(f"the proxies still wait after {timeout} s") from None
        if not line:
            raise Failed("the proxies' program ended")
        return json.loads(line)

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self._lines.put(line)
        self._lines.put(b"")
