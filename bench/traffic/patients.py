"""Pods that can fall sick, and clients that note how each request fared."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from bench.traffic.wire import POD_PORT
from tests.support.envoy import own_address

SERVICE_TIME, SLOW, CLIENT_TIMEOUT = 0.05, 0.25, 2.0  # seconds
_STREAM_TIME = 10
_END = b"\r\n\r\n"
_LONGEST_RUN = 300


@dataclass(frozen=True)
class Ailment:
    failing: float = 0  # the share answered 503
    slower: float = 1
    hangs: bool = False
    strength: float = 1  # the share of its workers that work


@dataclass(frozen=True)
class Outcome:
    sent: float
    source: str
    served_in: str  # empty if no pod answered
    failed: bool
    slow: bool


class WorkerPod:
    """A request waits for one of its workers. With `orca`, it says how busy they are."""

    def __init__(self, zone: str, workers: int, orca: bool, seed: int) -> None:
        self.zone, self.address = zone, own_address()
        self.ailment = Ailment()
        self.arrivals: list[float] = []
        self._orca, self._random = orca, Random(seed)
        self._free_at = [0.0] * workers  # by the clock, so that a busy machine weakens no pod
        self._utilization = 0.0

    async def listen(self) -> asyncio.Server:
        return await asyncio.start_server(self._serve, self.address, POD_PORT, backlog=1024)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while head := await reader.readuntil(_END):
                self.arrivals.append(time.monotonic())
                if self.ailment.hangs:
                    await reader.read()
                    break
                await self._answer(head.split(b" ", 2)[1], writer)
        writer.close()

    async def _answer(self, path: bytes, writer: asyncio.StreamWriter) -> None:
        now, workers = time.monotonic(), range(int(len(self._free_at) * self.ailment.strength))
        failing = 0.5 if path.endswith(b"/faulty") else self.ailment.failing
        failed = self._random.random() < failing
        if not failed:  # errors are quick
            worker = min(workers, key=self._free_at.__getitem__)
            done = max(now, self._free_at[worker])
            if done < now + CLIENT_TIMEOUT or path.endswith(
                b"/stream"
            ):  # or its client will have left
                seconds = _STREAM_TIME if path.endswith(b"/stream") else SERVICE_TIME
                done = self._free_at[worker] = done + seconds * self.ailment.slower
            await asyncio.sleep(done - now)
        head = f"HTTP/1.1 {503 if failed else 200} -\r\ncontent-length: 0\r\nx-zone: {self.zone}"
        if self._orca:
            busy = sum(self._free_at[worker] > now for worker in workers) / len(workers)
            self._utilization += (max(0.01, busy) - self._utilization) / 10
            head += f"\r\nendpoint-load-metrics: TEXT application_utilization={self._utilization:f}"
        writer.write(head.encode() + _END)


class Caller:
    """One zone's clients. Requests come at random, whether or not earlier ones are answered."""

    def __init__(self, zone: str, address: tuple[str, int], path: str, seed: int) -> None:
        self.path = path  # may be changed while they run
        self.outcomes: list[Outcome] = []
        self._zone, self._address, self._random = zone, address, Random(seed)
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def send(self, rate: float) -> None:
        due = start = time.monotonic()
        async with asyncio.TaskGroup() as group:
            while due < start + _LONGEST_RUN:
                due += self._random.expovariate(rate)
                await asyncio.sleep(due - time.monotonic())
                group.create_task(self._request(self.path, CLIENT_TIMEOUT))

    async def hold(self, streams: int) -> None:
        """Keeps so many long requests open."""

        async def one_after_another(delay: float) -> None:
            await asyncio.sleep(delay)
            for _ in range(_LONGEST_RUN // _STREAM_TIME):
                await self._request(f"{self.path}/stream", 2 * _STREAM_TIME, _STREAM_TIME + 1)

        await asyncio.gather(*(one_after_another(n / streams * 3) for n in range(streams)))

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()

    async def _request(self, path: str, timeout: float, slow: float = SLOW) -> None:
        sent, head, writer = time.monotonic(), b"", None
        try:
            async with asyncio.timeout(timeout):
                idle = self._idle.pop() if self._idle else None
                reader, writer = idle or await asyncio.open_connection(*self._address)
                writer.write(f"GET {path} HTTP/1.1\r\nhost: web".encode() + _END)
                head = await reader.readuntil(_END)
                if b"content-length: 0\r\n" in head:
                    self._idle.append((reader, writer))
                    writer = None
        except (TimeoutError, asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            if writer:
                writer.close()
        zone = head.partition(b"x-zone: ")[2].partition(b"\r")[0].decode()
        failed = not head.startswith(b"HTTP/1.1 200")
        late = not failed and time.monotonic() - sent > slow
        self.outcomes.append(Outcome(sent, self._zone, zone, failed, late))
