"""Shows a fault in demand as a failing computation, for as long as some assignment has it."""

from collections.abc import Callable, Hashable

from xds.graph.cell import Cells, Held
from xds.graph.view import View


class DemandFaults:
    """Does no I/O. `wake` asks for `tick` to be called."""

    def __init__(self, cells: Cells, wake: Callable[[], None]) -> None:
        self._cells = cells
        self._wake = wake
        self._wanted: set[tuple[Hashable, ...]] = set()
        self._held: dict[tuple[Hashable, ...], Held[None]] = {}

    def interest(self, key: tuple[Hashable, ...], wanted: bool) -> None:
        (self._wanted.add if wanted else self._wanted.discard)(key)
        self._wake()

    def tick(self) -> None:
        for key in self._held.keys() - self._wanted:
            self._cells.release(self, self._held.pop(key))
        for key in self._wanted - self._held.keys():
            self._held[key] = self._cells.hold(self, None, demand_on_backend, *map(str, key))

    def changed(self, tag: Hashable) -> None:
        pass


def demand_on_backend(_: View, *backend_and_error: str) -> None:
    """The graph counts, logs and lists a held computation that raises."""
    backend, error = backend_and_error
    raise ArithmeticError(f"{backend} is served without its demand: {error}")
