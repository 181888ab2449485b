"""`--namespace` and `--selector` on files, where no API server does the filtering."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from xds.graph.view import Change
from xds.kube.core import SERVICE_NAME_LABEL, EndpointSlice, Service
from xds.kube.meta import Object
from xds.sources.kubernetes.scope import Scope

_Key = tuple[Hashable, ...]


class Selection:
    """Filters the objects of files by namespace and labels.

    A slice goes with its Service, since one written by hand lacks the Service's labels.
    """

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._services: dict[_Key, bool] = {}  # whether each is selected
        self._slices: dict[_Key, EndpointSlice] = {}
        self._by_service: defaultdict[_Key, set[_Key]] = defaultdict(set)
        self._shown: set[tuple[type, _Key]] = set()

    def of(self, changes: Sequence[Change]) -> list[Change]:
        """Filters changes, and turns an object that is no longer selected into a removal."""
        values = {(change.kind, change.key): change.value for change in changes}
        for change in changes:
            self._note(change)
        for change in changes:
            if change.kind is Service:
                for key in self._by_service.get(change.key, ()):
                    values[EndpointSlice, key] = self._slices[key]
        result = []
        for name, value in values.items():
            if value is not None and self._selects(value):
                self._shown.add(name)
                result.append(Change(*name, value))
            elif name in self._shown:
                self._shown.remove(name)
                result.append(Change(*name, None))
        return result

    def _note(self, change: Change) -> None:
        if change.kind is Service:
            self._services.pop(change.key, None)
            if isinstance(change.value, Service):
                self._services[change.key] = self._scope.selects(change.value)
        elif change.kind is EndpointSlice:
            if old := self._slices.pop(change.key, None):
                self._by_service[_service_of(old)].discard(change.key)
            if isinstance(change.value, EndpointSlice):
                self._slices[change.key] = change.value
                self._by_service[_service_of(change.value)].add(change.key)

    def _selects(self, value: object) -> bool:
        if isinstance(value, EndpointSlice) and _service_of(value) in self._services:
            own = (each for each in self._scope.selectors if each.kinds == {"EndpointSlice"})
            labels = value.metadata.labels
            return self._services[_service_of(value)] and all(x.matches(labels) for x in own)
        return not isinstance(value, Object) or self._scope.selects(value)


def _service_of(slice_: EndpointSlice) -> _Key:
    return slice_.metadata.namespace, slice_.metadata.labels.get(SERVICE_NAME_LABEL, "")
