"""Keeps the last whole state of the files in service while any of them has an error."""

from collections.abc import Hashable, Iterable, Sequence

from xds.graph.view import Change
from xds.kube.core import SERVICE_NAME_LABEL, EndpointSlice, Node, Service
from xds.kube.drain import ZoneDrain
from xds.model.defects import HELD, UnreadGuard
from xds.model.problem import Problem

_Name = tuple[type, tuple[Hashable, ...]]

_KEPT = "until this file is mended, listeners, routes and clusters stay at the last good state"
_UNSENT = "until this file is mended, no listeners or routes are sent"


class Hold:
    """Holds back all changes but those to endpoints while an error may be hiding a guard."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []  # one for each file that is the cause of a hold
        self._has_good_state = False
        self._served: dict[_Name, object] = {}
        self._waiting: dict[_Name, object] = {}

    def released(self, changes: Iterable[Change], faulty_files: Sequence[str]) -> list[Change]:
        """The changes to serve now, from among these and those that were held back before."""
        self._has_good_state = self._has_good_state or not faulty_files
        cause = _KEPT if self._has_good_state else _UNSENT
        self.problems = [Problem(cause, origin=file, reason=HELD) for file in faulty_files]
        self._waiting.update({(change.kind, change.key): change.value for change in changes})
        withholding = None if self._has_good_state else UnreadGuard(self.problems[0])
        self._waiting[UnreadGuard, ("files",)] = withholding

        if not faulty_files:
            due = list(self._waiting)
        elif self._has_good_state:
            due = [name for name in self._waiting if self._moves_only_endpoints(name)]
        else:
            # A Service whose slices may be unreadable must not empty what connected proxies have.
            values = (self._served | self._waiting).values()
            filled = {_service_of(each) for each in values if isinstance(each, EndpointSlice)}
            due = [
                (kind, key)
                for kind, key in self._waiting
                if kind is not Service or key in filled or (kind, key) in self._served
            ]
        return [change for name in due if (change := self._serve(name))]

    def _moves_only_endpoints(self, name: _Name) -> bool:
        old, new = self._served.get(name), self._waiting[name]
        if isinstance(old, EndpointSlice) and isinstance(new, EndpointSlice) and new.ports:
            # A port that is renamed waits for its Service, which still has the old name.
            return {port.name for port in old.ports or ()} <= {port.name for port in new.ports}
        return name[0] in (EndpointSlice, Node, ZoneDrain)

    def _serve(self, name: _Name) -> Change | None:
        old, new = self._served.pop(name, None), self._waiting.pop(name)
        if new is not None:
            self._served[name] = new
        return None if new == old else Change(*name, new)


def _service_of(slice_: EndpointSlice) -> tuple[str, str]:
    return slice_.metadata.namespace, slice_.metadata.labels.get(SERVICE_NAME_LABEL, "")
