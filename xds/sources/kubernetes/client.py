"""Requests to the API server, as raw bytes, with credentials that renew themselves."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

import aiohttp
import msgspec
from kubernetes.aio.client import ApiClient

from xds.kube.meta import Kind
from xds.sources.kubernetes.credentials import Credentials, load_credentials
from xds.sources.kubernetes.errors import ApiError, ClusterError

_CONNECT_TIMEOUT = 5
_RELOAD_INTERVAL = 1  # the least time between two runs of a credential plugin
_LONGEST_RETRY_AFTER = 300
_HEADERS = {"Accept": "application/json", "User-Agent": "zonewise"}
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}


class Resource(msgspec.Struct, frozen=True):
    """The collection or object that an API request names."""

    kind: Kind
    version: str
    namespace: str = ""
    name: str = ""
    subresource: str = ""

    @property
    def group_path(self) -> str:
        group = self.kind.group
        return f"/apis/{group}/{self.version}" if group else f"/api/{self.version}"

    @property
    def path(self) -> str:
        scope = f"namespaces/{self.namespace}" if self.namespace else ""
        parts = (self.group_path, scope, self.kind.plural, self.name, self.subresource)
        return "/".join(filter(None, parts))

    def __str__(self) -> str:
        """Names the resource as RBAC does."""
        text = "/".join(filter(None, (qualified(self.kind), self.subresource)))
        text += f" {self.name}" if self.name else ""
        return text + (f" in namespace {self.namespace}" if self.namespace else "")


class Status(msgspec.Struct):
    """The body of the API server's error response."""

    message: str = ""
    code: int = 500


def qualified(kind: Kind) -> str:
    """A kind's plural with its group, which is also the name of its CRD."""
    return f"{kind.plural}.{kind.group}" if kind.group else kind.plural


class Client:
    """Requests to the API server, as an async context manager. Each failure is an ApiError."""

    def __init__(self, kubeconfig: Path | None) -> None:
        self.last_heard = time.monotonic()
        self.reachable = asyncio.Event()
        self._kubeconfig = kubeconfig
        self._loading = asyncio.Lock()
        self._loaded_at = 0.0
        self._rejected = False

    async def __aenter__(self) -> Self:
        self._credentials = await load_credentials(self._kubeconfig)
        self._api = _connect(self._credentials)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._api.close()

    @property
    def namespace(self) -> str:
        return self._credentials.namespace

    async def request(
        self,
        verb: str,
        resource: Resource | str,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: object = None,
        read_timeout: float = 30,
    ) -> bytes:
        async with self.open(verb, resource, query, headers, body, read_timeout) as response:
            return await response.read()

    @contextlib.asynccontextmanager
    async def open(
        self,
        verb: str,
        resource: Resource | str,
        query: Mapping[str, str] | None,
        headers: Mapping[str, str] | None,
        body: object,
        read_timeout: float,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Sends a request and yields its response as a stream.

        `verb` is RBAC's, and `read_timeout` the longest silence to wait through.
        """
        credentials = await self._current_credentials()
        host = credentials.configuration.host
        path = resource if isinstance(resource, str) else resource.path
        url = host + path + (f"?{urlencode(query)}" if query else "")
        what = f"{verb} {resource}"
        try:
            sent = {**_HEADERS, **credentials.headers, **(headers or {})}
            timeout = aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT, sock_read=read_timeout)
            answer = await self._api.call_api(
                _METHODS.get(verb, "GET"), url, sent, body, _request_timeout=timeout
            )
            async with answer.response as response:
                self.last_heard = time.monotonic()
                if response.status >= 300:
                    # With no credentials we are anonymous, which is answered with 403.
                    if response.status == 401 or (response.status == 403 and credentials.anonymous):
                        self._rejected = True
                    raise await _failure(what, response)
                self.reachable.set()
                yield response
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                self.reachable.clear()
            if isinstance(error, aiohttp.ClientSSLError):
                self._rejected = True  # the cluster may have a new CA
            raise ApiError(f"cannot {what} at {host}: {_cause(error)}") from error

    async def _current_credentials(self) -> Credentials:
        async with self._loading:
            due = self._rejected or self._credentials.expired
            if due and time.monotonic() - self._loaded_at > _RELOAD_INTERVAL:
                try:
                    await self._reload()
                except ClusterError as error:
                    raise ApiError(str(error)) from error
                finally:
                    self._loaded_at = time.monotonic()
            return self._credentials

    async def _reload(self) -> None:
        credentials = await load_credentials(self._kubeconfig)
        if credentials.transport != self._credentials.transport:
            old, self._api = self._api, _connect(credentials)
            await old.close()
        self._credentials, self._rejected = credentials, False


def _connect(credentials: Credentials) -> ApiClient:
    try:
        return ApiClient(credentials.configuration)
    except OSError as error:
        raise ClusterError(f"the cluster's certificates cannot be used: {error}") from error


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    return (
        "the connection was lost" if isinstance(error, aiohttp.ClientPayloadError) else str(error)
    )


async def _failure(what: str, response: aiohttp.ClientResponse) -> ApiError:
    try:
        cause = msgspec.json.decode(await response.read(), type=Status).message
    except msgspec.DecodeError:
        cause = ""  # from a proxy on the way
    lead = "no permission to" if response.status == 403 else "cannot"
    retry_after = response.headers.get("Retry-After", "")
    return ApiError(
        f"{lead} {what}: {response.status} {cause or response.reason}",
        response.status,
        min(int(retry_after), _LONGEST_RETRY_AFTER) if retry_after.isdecimal() else 0,
    )
