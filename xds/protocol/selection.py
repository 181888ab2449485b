"""What a stream asks of the snapshot cache."""

from collections.abc import Hashable, Mapping
from typing import Protocol

from xds.model.resource import Resource, ResourceType


class Selection(Protocol):
    """The current resources that one subscription covers."""

    @property
    def names(self) -> frozenset[str]:
        """The names asked for, as one set shared by all the streams that asked for them."""

    @property
    def resources(self) -> Mapping[str, Resource]: ...

    @property
    def digest(self) -> int:
        """The exclusive or of the resources' versions."""

    @property
    def revision(self) -> Hashable:
        """A key that is equal only between selections whose resources are the same."""


class Snapshot(Protocol):
    @property
    def frozen(self) -> bool:
        """Whether the proxy must keep the clusters, listeners and routes that it has."""

    def select(self, kind: ResourceType, names: frozenset[str], wildcard: bool) -> Selection:
        """Replaces the selection of that type. Changes to it are passed to `Stream.changed`."""
