"""Finds the Gateway whose proxy a service-account token belongs to."""

import asyncio
import logging
import time
from math import inf

import msgspec
from cachetools import TLRUCache
from msgspec import Struct

from xds.controller.apply import read
from xds.controller.provisioning.kinds import TOKEN_REVIEW, ServiceAccount
from xds.controller.provisioning.observed import Observed
from xds.graph.view import Index, View
from xds.kube.gateway import Gateway
from xds.kube.token import Claims, unverified_claims
from xds.model.envoy_gateway import TOKEN_AUDIENCE
from xds.model.identity import Admission, Identity, NotReviewed
from xds.model.limits import Forbidden
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.query import decode
from xds.translate.envoy_gateway.gateways import gateways_of_account
from xds.translate.gateway.fleets import fleet_name, provisioned

log = logging.getLogger(__name__)

_AT_ONCE = 16  # reviews that the API server is asked for
_MOST_WAITING = 10_000
_TRUSTED_FOR = 60  # seconds until a token is reviewed again, since its pod may have been deleted

_GATEWAYS_BY_ACCOUNT = Index(
    Gateway, lambda g: [f"system:serviceaccount:{g.key[0]}:{fleet_name(g.key[1])}"]
)


class _User(Struct):
    username: str = ""
    uid: str = ""


class _Verdict(Struct):
    authenticated: bool = False
    user: _User = msgspec.field(default_factory=_User)
    audiences: list[str] = []
    error: str = ""


class _Review(Struct):
    status: _Verdict


class _Passed(Struct):
    reviewed_at: float  # on the monotonic clock
    expires_at: float  # seconds since the epoch


class Tokens:
    def __init__(self, client: Client, view: View, audience: str, synced: asyncio.Event) -> None:
        self._client = client
        self._view = view
        self._audience = audience
        self._synced = synced
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._waiting = 0
        self._passed: TLRUCache[str, _Passed]  # by token, until that expires
        self._passed = TLRUCache(inf, lambda _, passed, _now: passed.expires_at, time.time)

    async def review(self, token: str) -> Admission:
        """Raises Forbidden or NotReviewed."""
        await self._synced.wait()
        # Nothing is believed yet. Reading the claims spares the API server the hopeless tokens.
        claims = unverified_claims(token)
        if not (claims and claims.exp):
            raise Forbidden("token", "this port takes a service-account token that expires")
        if claims.exp <= time.time():
            raise Forbidden("token", "the token has expired")
        found = self._view.find(_GATEWAYS_BY_ACCOUNT, claims.sub)
        gateway = found[0].ref if found else None
        if gateway and self._view.derive(provisioned, gateway):
            identity = Identity(frozenset({gateway}))
        elif theirs := self._view.derive(gateways_of_account, claims.sub):
            gateway, identity = None, Identity(theirs)
        else:
            raise Forbidden("token", f"{claims.sub[:200]!r} is not the account of a fleet of ours")
        try:
            await self._verify(token, claims, gateway)
        except Forbidden:
            self._passed.pop(token, None)
            raise
        except ApiError as error:
            # While the API server is away, a proxy that we know may still reconnect.
            if token not in self._passed:
                raise NotReviewed("review", str(error)) from None
        log.debug("admitted a token of %s that expires at %d", gateway or claims.sub, claims.exp)
        return Admission(identity, claims.exp)

    async def _verify(self, token: str, claims: Claims, gateway: Ref | None) -> None:
        """`gateway` is that of a fleet of ours, or None for a proxy of Envoy Gateway."""
        if self._recent(token):
            return
        if self._waiting >= _MOST_WAITING:
            raise NotReviewed("review", "too many tokens wait for their review")
        self._waiting += 1
        try:
            async with self._turns:
                if not self._recent(token):  # a proxy may open hundreds of streams at once
                    await self._ask(token, claims, gateway)
                    self._passed[token] = _Passed(time.monotonic(), claims.exp)
        finally:
            self._waiting -= 1

    def _recent(self, token: str) -> bool:
        passed = self._passed.get(token)
        return passed is not None and time.monotonic() - passed.reviewed_at < _TRUSTED_FOR

    async def _ask(self, token: str, claims: Claims, gateway: Ref | None) -> None:
        audience = self._audience if gateway else TOKEN_AUDIENCE
        body = {"spec": {"token": token, "audiences": [audience]}}
        answer = await self._client.request("create", Resource(TOKEN_REVIEW, "v1"), body=body)
        verdict = decode(answer, _Review).status
        if not verdict.authenticated:
            raise Forbidden("token", f"the API server refuses the token: {verdict.error[:500]!r}")
        if verdict.user.username != claims.sub or audience not in verdict.audiences:
            raise Forbidden("token", f"the token is not for the audience {audience}")
        if gateway is None:
            return
        name = fleet_name(gateway.name)
        raw = await read(self._client, Resource(ServiceAccount.KIND, "v1", gateway.namespace, name))
        if not (raw and Observed.of(raw).made_for(gateway.name)):
            raise Forbidden("token", f"we did not make the account {gateway.namespace}/{name}")
