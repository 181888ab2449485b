"""One collection on the API server: how it is asked for, and listed."""

from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct
from tenacity import RetryCallState

from xds.kube.envoy_gateway import PROXY_LABELS, EnvoyProxy, ProxyPod
from xds.kube.kinds import KINDS
from xds.kube.meta import Object
from xds.sources.kubernetes.client import Client, Resource
from xds.sources.kubernetes.errors import ApiError
from xds.sources.kubernetes.retry import failure_of, retrying
from xds.sources.kubernetes.scope import Scope

T = TypeVar("T")

PAGE_SIZE = 500

_BUILT_IN_GROUPS = ("", "discovery.k8s.io")
_METADATA_ONLY = ("Node", "Namespace", "CustomResourceDefinition")
_FIELD_SELECTORS = {"Secret": "type=kubernetes.io/tls"}


class Identity(Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    generation: int = 0


class Head(Struct):
    """The metadata of any object, which can be read however wrong the rest is."""

    metadata: Identity

    @property
    def key(self) -> tuple[str, str]:
        return (self.metadata.namespace, self.metadata.name)


class _Cursor(Struct, rename="camel"):
    resource_version: str = ""
    continue_: str = msgspec.field(default="", name="continue")


class _Page(Struct):
    metadata: _Cursor
    items: list[Raw] | None = None


class _Served(Struct):
    name: str


class _Discovery(Struct):
    resources: list[_Served] = []


def decode(data: bytes | Raw, shape: type[T]) -> T:
    """Decodes one of the API server's own envelopes, or raises ApiError."""
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.DecodeError as error:
        raise ApiError(f"cannot read the API server's answer: {error}") from error


class Query(Struct, frozen=True):
    kind: type[Object]
    namespace: str = ""
    labels: str = ""

    @property
    def optional(self) -> bool:
        """Whether the kind has a CRD, which need not be installed."""
        return self.kind.KIND.group not in _BUILT_IN_GROUPS

    @property
    def selectors(self) -> dict[str, str]:
        fields = _FIELD_SELECTORS.get(self.kind.KIND.name)
        pairs = (("labelSelector", self.labels), ("fieldSelector", fields))
        return {name: value for name, value in pairs if value}

    def resource(self, version: str) -> Resource:
        return Resource(self.kind.KIND, version, self.namespace)

    def headers(self, shape: str) -> dict[str, str]:
        if self.kind.KIND.name not in _METADATA_ONLY:
            return {}
        return {"Accept": f"application/json;as={shape};g=meta.k8s.io;v=v1,application/json"}

    async def list(self, client: Client, take: Callable[[Raw], object]) -> tuple[str, str]:
        """Returns the API version that is served, and the list's resourceVersion.

        A kind that is not installed fails with 404.
        """
        *preferred, last = self.kind.KIND.versions
        for version in preferred:
            try:
                return version, await self._list(client, version, take)
            except ApiError as error:
                if error.status != 404:
                    raise
        return last, await self._list(client, last, take)

    async def revision(self, client: Client, timeout: float) -> str:
        """The resourceVersion that the cluster's store is at now."""
        resource, query = self.resource(self.kind.KIND.versions[0]), {"limit": "1"}
        body = await client.request("list", resource, query=query, read_timeout=timeout)
        return decode(body, _Page).metadata.resource_version

    async def _list(self, client: Client, version: str, take: Callable[[Raw], object]) -> str:
        resource, headers = self.resource(version), self.headers("PartialObjectMetadataList")
        query = self.selectors | {"limit": str(PAGE_SIZE)}
        while True:
            try:
                # Or a busy server that turns away one page in many would never be read to the end.
                retry = retrying(refusals=False, stop=_page_given_up)
                body: bytes = await retry(
                    client.request, "list", resource, query=query, headers=headers
                )
            except ApiError as error:
                # Permission is checked first, so a kind that does not exist is forbidden too.
                if error.status == 403 and self.optional and not await _served(client, resource):
                    raise ApiError(f"{resource} is not installed", 404) from error
                raise
            page = decode(body, _Page)
            for item in page.items or ():
                take(item)
            if not page.metadata.continue_:
                return page.metadata.resource_version
            query["continue"] = page.metadata.continue_


def queries(scope: Scope) -> list[Query]:
    found = [
        Query(kind, namespace, scope.labels(kind.KIND))
        for kind in KINDS
        for namespace in scope.namespaces_of(kind) or [""]
    ]
    if scope.envoy_gateway:
        found += (Query(ProxyPod, scope.envoy_gateway, PROXY_LABELS), Query(EnvoyProxy))
    return found


def _page_given_up(state: RetryCallState) -> bool:
    later_page = "continue" in state.kwargs["query"]
    return not later_page or failure_of(state).status != 429 or state.attempt_number >= 5


async def _served(client: Client, resource: Resource) -> bool:
    try:
        found = decode(await client.request("get", resource.group_path), _Discovery)
    except ApiError as error:
        return error.status != 404
    return any(each.name == resource.kind.plural for each in found.resources)
