"""Calls the operator's PostEndpointModify server. Whatever it does, proxies are served."""

import asyncio
import logging
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import grpc
from msgspec import Struct
from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential_jitter

from xds.model.resource import Resource
from xds.protocol.hook import WrongAnswer, hook_request, hook_result
from xds.server.counters import Counters
from xds.server.tls import TlsError, client_credentials
from xds.snapshots.amendments import Amendment, Amendments

log = logging.getLogger(__name__)

_METHOD = "/zonewise.extension.v1alpha1.EndpointHook/PostEndpointModify"
_CALLS_AT_ONCE = 32
_REDIAL_SECONDS = 30
_OPTIONS = [("grpc.max_reconnect_backoff_ms", 2000), ("grpc.max_receive_message_length", 16 << 20)]


class HookConfig(Struct, frozen=True, kw_only=True):
    target: str
    node_fields: tuple[str, ...] = ("cluster", "locality.region", "locality.zone")
    timeout: float = 0.5
    ca: Path | None = None  # None for no TLS
    cert: Path | None = None
    key: Path | None = None


class Hook:
    def __init__(self, config: HookConfig, counters: Counters, publish: Callable[[], None]) -> None:
        self.amendments = Amendments(config.node_fields, self._ask)
        self._config = config
        self._counters = counters
        self._publish = publish
        self._places = asyncio.Semaphore(_CALLS_AT_ONCE)
        self._asking: weakref.WeakKeyDictionary[Amendment, asyncio.Task[None]]
        self._asking = weakref.WeakKeyDictionary()
        self._complaint = ""
        self._channel = self._dial()

    async def run(self) -> None:
        """Keeps the channel to the hook, and asks everything again after the hook restarts."""
        ready = grpc.ChannelConnectivity.READY
        try:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._channel.channel_ready(), _REDIAL_SECONDS)
                    await self._channel.wait_for_state_change(ready)
                    for amendment in list(self._asking):
                        self._ask(amendment)
                try:  # a new channel, to pick up rotated certificates
                    old, self._channel = self._channel, self._dial()
                    await old.close(self._config.timeout)
                except TlsError as error:
                    log.warning("keeping the hook's last good certificates: %s", error)
        finally:
            for task in list(self._asking.values()):
                task.cancel()
            await self._channel.close(None)

    def _dial(self) -> grpc.aio.Channel:
        config = self._config
        if config.ca is None:
            return grpc.aio.insecure_channel(config.target, _OPTIONS)
        credentials = client_credentials(config.ca, config.cert, config.key)
        return grpc.aio.secure_channel(config.target, credentials, _OPTIONS)

    def _ask(self, amendment: Amendment) -> None:
        if amendment not in self._asking or self._asking[amendment].done():
            self._asking[amendment] = asyncio.create_task(self._answer(weakref.ref(amendment)))

    async def _answer(self, wanted: weakref.ref[Amendment]) -> None:
        """Asks the hook about an assignment until it answers, or no proxy is served that."""
        # The deadline covers the wait for a place too.
        timer = asyncio.get_running_loop().call_later(self._config.timeout, self._resolve, wanted)
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(grpc.RpcError),
            wait=wait_exponential_jitter(initial=1, max=30),
            before_sleep=lambda _: self._resolve(wanted),
        ):
            with attempt:
                async with self._places:
                    if question := _question(wanted):
                        self._resolve(wanted, await self._call(*question))
        timer.cancel()

    async def _call(self, own: Resource, request: bytes) -> Resource:
        call: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_METHOD)
        try:
            answer = await call(request, timeout=self._config.timeout)
            result = hook_result(own, answer)
        except grpc.aio.AioRpcError as error:
            slow = error.code() is grpc.StatusCode.DEADLINE_EXCEEDED
            self._failed("timeout" if slow else "error", own, error.code().name)
            raise
        except WrongAnswer as error:
            self._failed("invalid", own, str(error))
            return own
        self._counters.hook_calls["ok"] += 1
        return result

    def _resolve(self, wanted: weakref.ref[Amendment], result: Resource | None = None) -> None:
        """Settles what is served for an amendment.

        With no result, our own assignment is served unless the hook has answered before.
        """
        if amendment := wanted():
            amendment.resolve(result or amendment.result or amendment.own)
            self._publish()

    def _failed(self, outcome: str, own: Resource, cause: str) -> None:
        self._counters.hook_calls[outcome] += 1
        if cause != self._complaint:
            self._complaint = cause
            log.warning("the hook failed for %r, which is served unchanged: %s", own.name, cause)


def _question(wanted: weakref.ref[Amendment]) -> tuple[Resource, bytes] | None:
    """Builds the call to the hook for one amendment.

    Holds no reference to the amendment, which must be free to go during the call.
    """
    amendment = wanted()
    return (amendment.own, hook_request(amendment.own, amendment.traits)) if amendment else None
