"""Deletes the pods of the proxies that a ZoneDrain takes out of service."""

import asyncio
import logging
from collections.abc import Hashable
from contextlib import suppress

from msgspec import Struct

from xds.controller.apply import read
from xds.graph.cell import Cells
from xds.graph.view import View
from xds.kube.gateway import GATEWAY_NAME_LABEL
from xds.kube.meta import Kind
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.query import decode
from xds.translate.backends.drained_proxies import leaving_proxies, proxy_drains
from xds.translate.gateway.gateways import our_gateways

log = logging.getLogger(__name__)

POD = Kind("", ("v1",), "Pod", "pods")
_RETRY_SECONDS = 5


class _Metadata(Struct, rename="camel"):
    uid: str
    labels: dict[str, str] = {}
    deletion_timestamp: str | None = None


class _Pod(Struct):
    metadata: _Metadata


class ProxyRemover:
    """Runs on the replica that holds the Lease."""

    def __init__(self, client: Client, cells: Cells) -> None:
        self._client = client
        self._cells = cells
        self._changed = asyncio.Event()
        self._problems: dict[Ref, Problem] = {}  # by Gateway

    def problems(self) -> list[Problem]:
        return list(self._problems.values())

    def changed(self, tag: Hashable) -> None:
        self._changed.set()

    async def run(self) -> None:
        held = self._cells.hold(self, None, _leaving)
        try:
            while True:
                self._changed.clear()
                problems = {}
                for gateway, pod in held.value or ():
                    try:
                        # Those of other zones may have failed while earlier pods were deleted.
                        if (gateway, pod) in (held.value or ()):
                            await self._delete(gateway, pod)
                    except ApiError as error:
                        cause = f"a proxy in a drained zone stays in service: {error}"
                        problems[gateway] = Problem(cause, gateway)
                self._problems = problems
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS if problems else None):
                        await self._changed.wait()
        finally:
            self._cells.release(self, held)
            self._problems = {}

    async def _delete(self, gateway: Ref, name: str) -> None:
        resource = Resource(POD, "v1", gateway.namespace, name)
        if (raw := await read(self._client, resource)) is None:
            return
        pod = decode(raw, _Pod).metadata
        # Whoever writes a Service or a slice can have it list any pod of the namespace.
        is_proxy = GATEWAY_NAME_LABEL in pod.labels
        if is_proxy and not pod.deletion_timestamp:
            await self._client.request(
                "delete",
                resource,
                headers={"Content-Type": "application/json"},
                body={"preconditions": {"uid": pod.uid}},
            )
            log.info("deleted the proxy %s of %s, as its zone is drained", name, gateway)


def _leaving(view: View) -> tuple[tuple[Ref, str], ...]:
    gateways = view.derive(our_gateways) if view.derive(proxy_drains) else ()
    return tuple((g, pod.name) for g in gateways for pod in view.derive(leaving_proxies, g))
