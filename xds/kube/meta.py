"""What all objects have in common."""

from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from xds.model.ref import Ref


class Kind(Struct, frozen=True):
    group: str
    versions: tuple[str, ...]  # the preferred one first
    name: str
    plural: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.versions[0]}".removeprefix("/")


class Fields(Struct, frozen=True, kw_only=True, rename="camel"):
    """A part of an object, with only the fields that we read."""


class Metadata(Fields, frozen=True, kw_only=True):
    """An object's metadata, without resourceVersion so that an irrelevant write compares equal."""

    name: Annotated[str, Meta(min_length=1, max_length=253)]
    namespace: Annotated[str, Meta(max_length=253)] = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    creation_timestamp: str | None = None
    generation: int = 0


class Object(Fields, frozen=True, kw_only=True):
    KIND: ClassVar[Kind]

    metadata: Metadata

    @property
    def key(self) -> tuple[str, str]:
        return (self.metadata.namespace, self.metadata.name)

    @property
    def ref(self) -> Ref:
        return Ref(self.KIND.name, *self.key)

    @property
    def seniority(self) -> tuple[str, str, str]:
        """Sorts the oldest first, then by name. An object never created is the youngest."""
        return (self.metadata.creation_timestamp or "~", *self.key)
