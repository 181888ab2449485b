"""Keeps one collection in step with the API server: list, then watch, for ever."""

import asyncio
import contextlib
import random
import socket
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

import aiohttp
import msgspec
from msgspec import Raw, Struct
from tenacity import RetryCallState

from xds.sources.kubernetes.client import Client, Status
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.query import Head, Query, decode
from xds.sources.kubernetes.retry import failure_of, retrying

_LIFETIME = (300, 600)  # of one request, spread so that the watches do not all end together
_SILENCE = 150  # a bookmark comes about once a minute
_SHORTEST = 1  # a watch that ends sooner has failed, and is not opened again at once
_GONE_AFTER = 10  # a server that is starting may deny a kind that it has
_BURST_READS, _BURST_PAUSE = 5, 0.002


class Receiver(Protocol):
    def __len__(self) -> int: ...

    def put(self, raw: Raw) -> tuple[str, str]:
        """Takes an object and returns its key."""

    def delete(self, key: tuple[str, str]) -> None: ...

    def retain(self, keys: set[tuple[str, str]]) -> None: ...

    def flush(self) -> None:
        """Passes on the objects taken since the last call, as one batch."""


class _Event(Struct, gc=False):
    type: str
    object: Raw


class Watch:
    def __init__(
        self,
        client: Client,
        query: Query,
        receiver: Receiver,
        progressed: Callable[[], None],
        uninstalled: Callable[[], bool] = lambda: False,
        before_flush: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        """Sets up the watch of one collection.

        `progressed` is called whenever `listed` or `failure` changes. While `uninstalled` says that
        the kind has no CRD, nothing is asked until `redefined` is set. `before_flush` is given the
        API version.
        """
        self.query = query
        self.redefined = asyncio.Event()
        self.api_version = ""
        self.listed = False
        self.failure: ApiError | None = None
        self.forbidden: ApiError | None = None  # a 403, until the collection is read again
        self.behind_since: float | None = time.monotonic()
        self._client = client
        self._receiver = receiver
        self._progressed = progressed
        self._uninstalled = uninstalled
        self._before_flush = before_flush
        self._events = msgspec.json.Decoder(_Event)
        self._position: str | None = None  # the resourceVersion to go on from; None for a new list
        self._rewound = False
        self._missing_since: float | None = None
        self._response: aiohttp.ClientResponse | None = None

    @property
    def trouble(self) -> ApiError | None:
        """The watch's failure, unless that only says that an optional kind is not installed."""
        return self.failure if self.behind_since else None

    @property
    def position(self) -> str:
        """The resourceVersion up to which the collection is known. Empty before a list."""
        return self._position or ""

    async def run(self) -> None:
        while True:
            await retrying(refusals=True, before_sleep=self._failed, sleep=self._pause)(self._round)

    def interrupt(self) -> None:
        """Gives up a connection that has gone dead."""
        if self._response:
            self.behind_since = self._client.last_heard
            self._response.close()

    def relist(self) -> None:
        """Starts again from a list, since the cluster's history is no longer the one we know."""
        self._rewound = True
        self.interrupt()

    async def _round(self) -> None:
        self.redefined.clear()
        if self._rewound:
            self._position, self._rewound = None, False
        if self._position is None:
            await self._list()
        lifetime = random.randint(*_LIFETIME)
        started = time.monotonic()
        try:
            await self._watch(lifetime)
        except ApiError as error:
            # A cut stream and a throttled request resume. After anything else the server may be
            # another, with another history.
            if error.status != (0 if self._response else 429):
                self._position = None
            if not self._response or time.monotonic() - started < _SHORTEST:
                raise
        finally:
            self._response = None
            self.behind_since = self.behind_since or time.monotonic()
            lasted = time.monotonic() - started
        # A new schema ends a CRD's watches, and changes what its objects read as with no event.
        if self.query.optional and lasted < lifetime - 1:
            self._position = None
        if lasted < _SHORTEST:
            raise ApiError(f"the watch of {self.query.resource(self.api_version)} ended at once")

    async def _list(self) -> None:
        keys: set[tuple[str, str]] = set()
        put = self._receiver.put
        self.api_version, position = await self.query.list(
            self._client, lambda raw: keys.add(put(raw))
        )
        if self._before_flush:
            await self._before_flush(self.api_version)
        self._position = position
        self._listed(keys)

    def _listed(self, keys: set[tuple[str, str]]) -> None:
        self._receiver.retain(keys)
        self._receiver.flush()
        self.listed, self.forbidden = True, None
        self._progressed()

    async def _watch(self, lifetime: int) -> None:
        resource = self.query.resource(self.api_version)
        query = self.query.selectors | {
            "watch": "1",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._position or "",
            "timeoutSeconds": str(lifetime),
        }
        headers = self.query.headers("PartialObjectMetadata")
        async with self._client.open("watch", resource, query, headers, None, _SILENCE) as response:
            if self._rewound:
                return
            self._response = response
            _keep_alive(response)
            self.failure = self.behind_since = self._missing_since = None
            self._progressed()
            pending: list[bytes] = []  # the start of a line that has not ended yet
            while data := await response.content.readany():
                self._client.last_heard = time.monotonic()
                data = await _with_rest_of_burst(data, response.content)
                lines, ended, rest = data.rpartition(b"\n")
                if ended:
                    await self._take(b"".join((*pending, lines)))
                    pending.clear()
                pending.append(rest)

    async def _take(self, lines: bytes) -> None:
        """Applies the events that have arrived, and passes them on as one batch."""
        try:
            events = self._events.decode_lines(lines)
        except msgspec.DecodeError as error:
            raise ApiError(f"cannot read a watch event: {error}", 500) from error
        try:
            for event in events:
                if event.type == "MODIFIED" or event.type == "ADDED":
                    self._receiver.put(event.object)
                elif event.type == "DELETED":
                    self._receiver.delete(decode(event.object, Head).key)
                elif event.type == "ERROR":
                    status = decode(event.object, Status)
                    resource = self.query.resource(self.api_version)
                    raise ApiError(f"cannot watch {resource}: {status.message}", status.code)
        finally:
            if self._before_flush:
                await self._before_flush(self.api_version)
            self._receiver.flush()
        if events:
            self._position = decode(events[-1].object, Head).metadata.resource_version

    def _failed(self, state: RetryCallState) -> None:
        self.failure = error = failure_of(state)
        now = time.monotonic()
        if error.status == 404 and self.query.optional:
            self._missing_since = self._missing_since or now
            if not self._receiver or now - self._missing_since > _GONE_AFTER:
                self.behind_since = None
                self._listed(set())
            return
        self._missing_since = None
        self.behind_since = self.behind_since or now
        if error.status == 403:
            self.forbidden = error
        self._progressed()

    async def _pause(self, seconds: float) -> None:
        """Sleeps before a retry, and ends early once the server or the CRD is back."""
        timeout: float | None = seconds
        if self._missing_since:
            over = self.redefined
            if self._uninstalled() and not self._receiver:
                timeout = None
        elif self.failure and not self.failure.status and not self._client.reachable.is_set():
            over = self._client.reachable  # so that all kinds catch up together
        else:
            over = asyncio.Event()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await over.wait()


async def _with_rest_of_burst(data: bytes, content: aiohttp.StreamReader) -> bytes:
    """Waits briefly for more data if whole events are followed by a part of another.

    A lone event never waits.
    """
    for _ in range(_BURST_READS):
        if data.endswith(b"\n") or b"\n" not in data:
            break
        await asyncio.sleep(_BURST_PAUSE)
        data += content.read_nowait()
    return data


def _keep_alive(response: aiohttp.ClientResponse) -> None:
    """Has the kernel notice within half a minute that the peer is gone without a word."""
    transport = response.connection.transport if response.connection else None
    if transport and hasattr(socket, "TCP_KEEPIDLE"):
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 15)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 3)
