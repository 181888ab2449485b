"""Which CRDs the cluster has, so that one installed later is noticed without polling."""

import asyncio
from collections.abc import Callable

from msgspec import Raw

from xds.kube.envoy_gateway import EnvoyProxy, ProxyPod
from xds.kube.kinds import KINDS
from xds.kube.meta import Kind, Object
from xds.sources.kubernetes.client import Client, qualified
from xds.sources.kubernetes.query import Head, Query, decode
from xds.sources.kubernetes.watch import Watch


class Definition(Object, frozen=True, kw_only=True):
    KIND = Kind(
        "apiextensions.k8s.io",
        ("v1",),
        "CustomResourceDefinition",
        "customresourcedefinitions",
        namespaced=False,
    )


class Definitions:
    def __init__(self, client: Client, progressed: Callable[[], None]) -> None:
        self.watch = Watch(client, Query(Definition), self, progressed)
        kinds: tuple[type[Object], ...] = (*KINDS, EnvoyProxy, ProxyPod)
        self._listeners: dict[str, list[asyncio.Event]] = {qualified(k.KIND): [] for k in kinds}
        self._versions: dict[str, str] = {}  # the resourceVersions of those that we read

    def __len__(self) -> int:
        return len(self._versions)

    def notify(self, kind: Kind, event: asyncio.Event) -> None:
        """Sets the event whenever the kind's CRD is written or deleted."""
        self._listeners[qualified(kind)].append(event)

    def lacks(self, kind: Kind) -> bool:
        """Whether a kind's CRD is known not to be installed."""
        known = self.watch.listed and not self.watch.failure
        return known and qualified(kind) not in self._versions

    def put(self, raw: Raw) -> tuple[str, str]:
        head = decode(raw, Head)
        name, version = head.metadata.name, head.metadata.resource_version
        if name in self._listeners and self._versions.get(name) != version:
            self._versions[name] = version
            self._changed(name)
        return head.key

    def delete(self, key: tuple[str, str]) -> None:
        if self._versions.pop(key[1], None):
            self._changed(key[1])

    def retain(self, keys: set[tuple[str, str]]) -> None:
        for key in {("", name) for name in self._versions} - keys:
            self.delete(key)

    def flush(self) -> None:
        pass

    def _changed(self, name: str) -> None:
        for event in self._listeners[name]:
            event.set()
