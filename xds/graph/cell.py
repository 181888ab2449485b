"""Derived values that someone keeps up to date by holding them."""

from collections.abc import Callable, Hashable
from typing import Protocol, TypeVar

from xds.graph.view import Args, View

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Holder(Protocol):
    def changed(self, tag: Hashable) -> None:
        """The cell that was held with this tag has a new value."""


class Held(Protocol[T_co]):
    @property
    def value(self) -> T_co:
        """The value as of the last time that the graph settled."""

    @property
    def error(self) -> Exception | None:
        """The last computation's failure. `value` is then older, or None if there was none."""


class Cells(View, Protocol):
    def __len__(self) -> int: ...

    def hold(
        self, holder: Holder, tag: Hashable, function: Callable[[View, *Args], T], *args: *Args
    ) -> Held[T]: ...

    def advance(
        self,
        holder: Holder,
        kept: list[Held[object]],
        seconds: float,
        function: Callable[[View, *Args], object],
        *args: *Args,
    ) -> bool: ...

    def release(self, holder: Holder, held: Held[object]) -> None: ...


def interest_in(view: View, kind: type, key: Hashable) -> None:
    """Reads a key. While this is held, whoever uses `Graph.on_interest` sees a reader."""
    view.get(kind, key)
