"""Several sources as one. Where two have the same object, the earlier source's is served."""

from collections.abc import Hashable, Sequence

from xds.graph.view import Change
from xds.sources.source import Emit


def overlay(count: int, emit: Emit) -> list[Emit]:
    """An `emit` for each source."""
    if count == 1:
        return [emit]
    layers: list[dict[tuple[type, Hashable], object]] = [{} for _ in range(count)]

    def emit_for(layer: dict[tuple[type, Hashable], object]) -> Emit:
        def merge(changes: Sequence[Change]) -> None:
            merged = []
            for change in changes:
                key = (change.kind, change.key)
                if change.value is None:
                    layer.pop(key, None)
                else:
                    layer[key] = change.value
                winner = next((each[key] for each in layers if key in each), None)
                merged.append(Change(change.kind, change.key, winner))
            emit(merged)

        return merge

    return [emit_for(layer) for layer in layers]
