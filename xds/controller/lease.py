"""Elects the one replica that writes status."""

import asyncio
import contextlib
import logging
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from tenacity import RetryCallState, stop_after_delay

from xds.kube.meta import Kind
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.query import decode
from xds.sources.kubernetes.retry import failure_of, retrying

log = logging.getLogger(__name__)

_LEASE = Kind("coordination.k8s.io", ("v1",), "Lease", "leases")
_DURATION = 15
_PERIOD = 4
_RENEW_WITHIN = 7  # with the period, less than the duration: we stop before another can start


class _Spec(Struct, rename="camel", omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0


class _Lease(Struct):
    metadata: dict[str, object]
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Election:
    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self.leading = False
        self.failure: ApiError | None = None
        self._client = client
        self._resource = Resource(_LEASE, "v1", namespace, name)
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._lease: _Lease | None = None
        self._seen_at = 0.0  # by our own clock, since the holder's may differ

    async def run(self, lead: Callable[[], Coroutine[None, None, None]]) -> None:
        """Runs `lead` whenever, and for as long as, we hold the Lease."""
        while True:
            while not await retrying(refusals=True, before_sleep=self._failed)(self._claim):
                await asyncio.sleep(_PERIOD)
            log.info("writing status, as the holder of %s", self._resource)
            self.leading = True
            try:
                async with asyncio.TaskGroup() as tasks:
                    work = tasks.create_task(lead())
                    await self._hold()
                    work.cancel()
            except asyncio.CancelledError:
                await self._release()
                raise
            finally:
                self.leading = False
            log.warning("no longer writing status: could not renew %s", self._resource)

    async def _hold(self) -> None:
        renew = retrying(refusals=True, stop=stop_after_delay(_RENEW_WITHIN))
        with contextlib.suppress(ApiError, TimeoutError):
            while True:
                await asyncio.sleep(_PERIOD)
                async with asyncio.timeout(_RENEW_WITHIN):
                    if not await renew(self._claim):
                        return

    async def _claim(self) -> bool:
        """Takes or renews the Lease, unless another replica has it."""
        try:
            if not self._ours():
                await self._read()
            held = self._lease.spec if self._lease else _Spec()
            if held.holder_identity not in ("", self._identity) and (
                time.monotonic() - self._seen_at < held.lease_duration_seconds
            ):
                self.failure = None
                return False
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            if not self._ours():
                transitions = held.lease_transitions + bool(self._lease)
                held = _Spec(self._identity, _DURATION, now, now, transitions)
            await self._write(replace(held, renew_time=now))
        except ApiError:
            self._lease = None
            raise
        self.failure = None
        return True

    def _ours(self) -> bool:
        return self._lease is not None and self._lease.spec.holder_identity == self._identity

    async def _read(self) -> None:
        try:
            lease = decode(await self._client.request("get", self._resource), _Lease)
        except ApiError as error:
            if error.status != 404:
                raise
            self._lease = None
            return
        if lease != self._lease:
            self._lease, self._seen_at = lease, time.monotonic()

    async def _write(self, spec: _Spec) -> None:
        """Writes the Lease. Its resourceVersion makes the loser of a race fail."""
        if self._lease:
            verb, resource, metadata = "update", self._resource, self._lease.metadata
        else:
            verb, resource = "create", replace(self._resource, name="")
            metadata = {"name": self._resource.name}
        body = msgspec.to_builtins(_Lease(metadata, spec))
        self._lease = decode(await self._client.request(verb, resource, body=body), _Lease)

    async def _release(self) -> None:
        """Gives up the Lease, so that the next replica can start at once."""
        if self._lease and self._ours():
            with contextlib.suppress(ApiError, TimeoutError):
                async with asyncio.timeout(2):
                    await self._write(replace(self._lease.spec, holder_identity=""))

    def _failed(self, state: RetryCallState) -> None:
        error, known = failure_of(state), self.failure
        self.failure = error if error.refused else None
        if error.refused and not known:
            log.warning("no status is written: %s", error)
