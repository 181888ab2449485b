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
_OUR_LABEL = ("app.kubernetes.io/name", "zonewise")  # the chart's Secrets have it too


class _Held(Struct, frozen=True):
    bundle: Bundle = Bundle()
    version: str = ABSENT
    ours: bool = True


class Issuer:
    """An asynchronous context manager. Entering raises ClusterError if there is no CA to be had."""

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
        self._seen_to: set[Ref] = set()

    async def __aenter__(self) -> Self:
        await self._client.__aenter__()
        try:
            # A role that was granted a moment ago may still be refused.
            attempts = retrying(refusals=True, stop=stop_after_delay(_START_WITHIN))
            self._authority: Authority = await attempts(self._keep_authority)
        except BaseException:
            await self.__aexit__()
            raise
        self._keep_own()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.__aexit__()

    def bundle(self) -> Bundle:
        """The server's. Its key never leaves this process."""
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
            self._authority = await attempts(self._keep_authority)
        except ClusterError as error:
            failures[self._issuing.authority] = str(error)
        self._keep_own()
        # With a CA that may be out of date, we would undo the work of another replica.
        for ref, names in () if failures else self._issuing.clients.items():
            try:
                await attempts(self._keep_client, ref, names)
            except ClusterError as error:
                failures[ref] = str(error)
        for ref in failures.keys() - self._failures.keys():
            log.warning("%s is not renewed: %s", ref, failures[ref])
        self._failures = failures

    def _keep_own(self) -> None:
        names = self._issuing.server_names
        if not self._authority.stands_by(self._bundle, names, self._now()):
            life = min(self._life, _LONGEST_OWN_LIFE)
            self._bundle = self._authority.issue(names, self._now(), life)
            log.info("issued the server's certificate, for %d days", life.days)

    async def _keep_authority(self) -> Authority:
        ref = self._issuing.authority
        held = await self._read(ref)
        try:
            if held.version == ABSENT:
                authority = Authority.create(ref.name, self._now())
            else:
                authority = Authority(held.bundle)
        except ValueError as error:
            raise ClusterError(f"{ref}: {error}") from None
        if held.ours:  # a CA that somebody brought is theirs to renew
            authority = authority.renewed(self._now())
        if authority.bundle.cert != held.bundle.cert:
            await self._write(ref, authority.bundle, held)
        return authority

    async def _keep_client(self, ref: Ref, names: tuple[str, ...]) -> None:
        held = await self._read(ref)
        if not held.ours:
            raise ClusterError("it exists, and lacks the label {}={}".format(*_OUR_LABEL))
        # Names that change after we have seen to them are those of a newer replica's flags.
        expected = None if ref in self._seen_to else names
        if not self._authority.stands_by(held.bundle, expected, self._now()):
            await self._write(ref, self._authority.issue(names, self._now(), self._life), held)
        self._seen_to.add(ref)

    async def _read(self, ref: Ref) -> _Held:
        raw = await read(self._client, _resource(ref))
        if raw is None:
            return _Held()
        secret = decode(raw, Secret)
        bundle = Bundle(*(secret.value(key) or b"" for key in ("tls.crt", "tls.key", "ca.crt")))
        ours = _OUR_LABEL in secret.metadata.labels.items()
        return _Held(bundle, decode(raw, Head).metadata.resource_version, ours)

    async def _write(self, ref: Ref, bundle: Bundle, held: _Held) -> None:
        metadata = {
            "name": ref.name,
            "resourceVersion": held.version,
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
