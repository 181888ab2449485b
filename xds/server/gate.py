"""The one gate in front of every RPC. A method that nobody gave a rule is closed."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Any

import grpc
from cryptography import x509
from msgspec import Struct

from xds.model.identity import DOMAIN, TOKEN_HEADER, Admission, Identity, NotReviewed
from xds.model.limits import Forbidden, Limits, OverLimit, StreamError
from xds.server.counters import Counters

log = logging.getLogger(__name__)

_BRIEF = 5.0  # seconds

Context = grpc.aio.ServicerContext[bytes, bytes]
Rule = Callable[[Identity], bool]
Review = Callable[[str], Awaitable[Admission]]  # of a token; raises a StreamError


class Rpc(Struct, frozen=True):
    """A method on raw bytes. Its handler reads and writes through the context.

    A unary method is the same on the wire as a stream with one message each way.
    The handler may raise a StreamError, which is logged, counted and told to the client.
    """

    path: str  # /package.Service/Method
    rule: Rule
    handler: Callable[[Identity, Context], Awaitable[None]]
    public: bool = False  # a brief call needs no token


def proxies(identity: Identity) -> bool:
    return identity.is_proxy


def peers(identity: Identity) -> bool:
    return identity.peer


def anyone(identity: Identity) -> bool:
    """Admits every caller. With TLS that takes a certificate from our CA, or a good token."""
    return True


class Gate(grpc.GenericRpcHandler):
    """The server's only handler, so there is no way to register a method around it."""

    def __init__(
        self,
        rpcs: Mapping[str, Rpc],
        tls: bool,
        limits: Limits,
        counters: Counters,
        review: Review | None,
    ) -> None:
        self._review = review
        self._rpcs = rpcs
        self._tls = tls
        self._limits = limits
        self._counters = counters
        self._open = dict.fromkeys(rpcs, 0)

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        rpc = self._rpcs.get(details.method)
        if rpc is None:
            return None

        async def behaviour(_: object, context: Context) -> None:
            try:
                await self._admit(rpc, context)
            except StreamError as error:
                self._counters.refusals[error.reason] += 1
                log.warning("refused %s on %s: %s", context.peer(), rpc.path, error)
                await context.abort(_status(error), str(error))

        return grpc.stream_stream_rpc_method_handler(behaviour)

    async def _admit(self, rpc: Rpc, context: Context) -> None:
        identity, lifetime = (Identity(), _BRIEF) if rpc.public else await self._identify(context)
        if not rpc.rule(identity):
            message = f"the certificate has no DNS name under {DOMAIN} that allows this call"
            raise Forbidden(
                "identity", message if lifetime is None else "no token allows this call"
            )
        if self._open[rpc.path] >= self._limits.streams:
            raise OverLimit("streams", f"the limit of {self._limits.streams} streams is reached")
        self._open[rpc.path] += 1
        try:
            # A stream ends with its token, and the proxy opens another with the renewed one.
            async with asyncio.timeout(lifetime) as timeout:
                await rpc.handler(identity, context)
        except TimeoutError:
            if not timeout.expired():
                raise
        finally:
            self._open[rpc.path] -= 1

    async def _identify(self, context: Context) -> tuple[Identity, float | None]:
        """Returns the caller's identity, and for a token the seconds until it expires."""
        if not self._tls:
            return Identity.unchecked(), None
        # Only the port for tokens lets a client in without a certificate.
        certificate = next(iter(context.auth_context().get("x509_pem_cert", ())), b"")
        if certificate or not self._review:
            return _identity(certificate), None
        metadata = context.invocation_metadata() or ()
        token = next((str(value) for key, value in metadata if key == TOKEN_HEADER), "")
        admission = await self._review(token)
        return admission.identity, admission.expires_at - time.time()


def _status(error: StreamError) -> grpc.StatusCode:
    if isinstance(error, Forbidden):
        return grpc.StatusCode.PERMISSION_DENIED
    if isinstance(error, OverLimit):
        return grpc.StatusCode.RESOURCE_EXHAUSTED
    if isinstance(error, NotReviewed):
        return grpc.StatusCode.UNAVAILABLE
    return grpc.StatusCode.INVALID_ARGUMENT


@lru_cache(maxsize=256)
def _identity(pem: bytes) -> Identity:
    try:
        extensions = x509.load_pem_x509_certificate(pem).extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, x509.ExtensionNotFound):
        return Identity()
    return Identity.of_names(names.get_values_for_type(x509.DNSName))
