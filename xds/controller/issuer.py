"""Keeps a CA in a Secret, and renews the server's certificate and those of clients' Secrets.

Every replica does this, since each needs a certificate before it can serve. A write names the
version that it replaces, so the loser of a race reads the winner's.
"""

import asyncio
import logging
from base64 import b64encode
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from msgspec import Struct
from tenacity import stop_after_delay

from xds.controller.apply import ABSENT, apply, read
from xds.controller.authority import Authority
from xds.kube.secret import Secret
from xds.model.certificates import Bundle, Issuing
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ClusterError
from xds.sources.kubernetes.query import Head, decode
from xds.sources.kubernetes.retry import retrying

log = logging.getLogger(__name__)

# In seconds.
_INTERVAL = 60
_INTERVAL_AFTER_FAILURE = 5
_START_WITHIN = 60
_RETRY_FOR = 10

_LONGEST_OWN_LIFE = timedelta(days=90)  # nobody has to fetch it, so a longer one gains nothing
_OUR_LABEL = ("app.kubernetes.io/name", "zonewise")


class _StoredSecret(Struct, frozen=True):
    bundle: Bundle = Bundle()
    version: str = ABSENT
    ours: bool = True


class Issuer:
    """Issues and renews certificates. `async with` raises ClusterError if it can get no CA."""

    def __init__(
        self,
        issuing: Issuing,
        kubeconfig: Path | None,
        now: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self._issuing = issuing
        self._life = timedelta(days=issuing.days)
        self._client = Client(kubeconfig)
        self._now = now
        self._bundle = Bundle()
        self._failures: dict[Ref, str] = {}
        self._checked: set[Ref] = set()

    async def __aenter__(self) -> Self:
        await self._client.__aenter__()
        try:
            # A role that was granted a moment ago may still be refused.
            attempts = retrying(refusals=True, stop=stop_after_delay(_START_WITHIN))
            self._authority: Authority = await attempts(self._renew_authority)
        except BaseException:
            await self.__aexit__()
            raise
        self._renew_own()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.__aexit__()

    def bundle(self) -> Bundle:
        """The server's certificate, key and CA. The key never leaves this process."""
        return self._bundle

    def problems(self) -> list[Problem]:
        return [Problem(f"not renewed: {cause}", ref) for ref, cause in self._failures.items()]

    async def run(self) -> None:
        while True:
            await self.renew()
            await asyncio.sleep(_INTERVAL_AFTER_FAILURE if self._failures else _INTERVAL)

    async def renew(self) -> None:
        failures = {}
        attempts = retrying(refusals=False, stop=stop_after_delay(_RETRY_FOR))
        try:
            self._authority = await attempts(self._renew_authority)
        except ClusterError as error:
            failures[self._issuing.authority] = str(error)
        self._renew_own()
        # With a CA that may be out of date, we would undo the work of another replica.
        for ref, names in () if failures else self._issuing.clients.items():
            try:
                await attempts(self._renew_client, ref, names)
            except ClusterError as error:
                failures[ref] = str(error)
        for ref in failures.keys() - self._failures.keys():
            log.warning("%s is not renewed: %s", ref, failures[ref])
        self._failures = failures

    def _renew_own(self) -> None:
        names = self._issuing.server_names
        if not self._authority.is_current(self._bundle, names, self._now()):
            life = min(self._life, _LONGEST_OWN_LIFE)
            self._bundle = self._authority.issue(names, self._now(), life)
            log.info("issued the server's certificate, for %d days", life.days)

    async def _renew_authority(self) -> Authority:
        ref = self._issuing.authority
        stored = await self._read(ref)
        try:
            if stored.version == ABSENT:
                authority = Authority.create(ref.name, self._now())
            else:
                authority = Authority(stored.bundle)
        except ValueError as error:
            raise ClusterError(f"{ref}: {error}") from None
        if stored.ours:  # a CA that somebody brought is theirs to renew
            authority = authority.renewed(self._now())
        if authority.bundle.cert != stored.bundle.cert:
            await self._write(ref, authority.bundle, stored)
        return authority

    async def _renew_client(self, ref: Ref, names: tuple[str, ...]) -> None:
        stored = await self._read(ref)
        if not stored.ours:
            raise ClusterError("it exists, and lacks the label {}={}".format(*_OUR_LABEL))
        # If the names change after our first check, a newer replica's flags changed them.
        expected = None if ref in self._checked else names
        if not self._authority.is_current(stored.bundle, expected, self._now()):
            await self._write(ref, self._authority.issue(names, self._now(), self._life), stored)
        self._checked.add(ref)

    async def _read(self, ref: Ref) -> _StoredSecret:
        raw = await read(self._client, _resource(ref))
        if raw is None:
            return _StoredSecret()
        secret = decode(raw, Secret)
        bundle = Bundle(*(secret.value(key) or b"" for key in ("tls.crt", "tls.key", "ca.crt")))
        ours = _OUR_LABEL in secret.metadata.labels.items()
        return _StoredSecret(bundle, decode(raw, Head).metadata.resource_version, ours)

    async def _write(self, ref: Ref, bundle: Bundle, stored: _StoredSecret) -> None:
        metadata = {
            "name": ref.name,
            "resourceVersion": stored.version,
            "labels": dict([_OUR_LABEL]),
            # Helm would delete it at an upgrade, if it once made a Secret of this name.
            "annotations": {"helm.sh/resource-policy": "keep"},
        }
        data = {"tls.crt": bundle.cert, "tls.key": bundle.key, "ca.crt": bundle.ca}
        manifest = {
            "metadata": metadata,
            "type": "kubernetes.io/tls",
            "data": {key: b64encode(value).decode() for key, value in data.items()},
        }
        await apply(self._client, _resource(ref), manifest)
        log.info("issued the certificate in %s", ref)


def _resource(ref: Ref) -> Resource:
    return Resource(Secret.KIND, "v1", ref.namespace, ref.name)
