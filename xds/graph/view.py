"""How pure functions read the current objects, so that what they read can be tracked."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, TypeVarTuple

from msgspec import Struct

from xds.model.settings import Settings

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Change(Struct, frozen=True):
    """A new value for an input, or None once it is gone.

    A Kubernetes object's key is (namespace, name), with an empty namespace if it has none.
    """

    kind: type
    key: tuple[Hashable, ...]
    value: object | None


@dataclass(frozen=True, eq=False)
class Index(Generic[T]):
    """A way to find the inputs of one kind by something other than their key."""

    kind: type[T]
    keys: Callable[[T], Iterable[Hashable]]


class View(Protocol):
    @property
    def settings(self) -> Settings: ...

    def get(self, kind: type[T], *key: Hashable) -> T | None: ...

    def find(self, index: Index[T], key: Hashable) -> tuple[T, ...]:
        """The inputs that the index files under this key, in the order of their own keys."""

    def all(self, kind: type[T]) -> tuple[T, ...]:
        """Every input of a kind, in the order of their keys."""

    def keys(self, of: type | Index[Any]) -> frozenset[Any]:
        """The keys of a kind's inputs, or of an index. An edit that keeps them is no change."""

    def derive(self, function: Callable[["View", *Args], T], *args: *Args) -> T:
        """`function(view, *args)`, remembered until something that it read changes.

        The function and its arguments are the cache key, so both must be hashable and the
        function must read nothing but them and the view. A result equal to the last one
        stops the change from spreading to the caller.
        """
