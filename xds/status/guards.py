"""Takes `Accepted: True` from closed listeners, and from objects that could not be read."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from xds.graph.view import View
from xds.kube.gateway import ListenerSet
from xds.kube.meta import Object
from xds.model.problem import Problem
from xds.model.status import (
    AncestorStatus,
    GatewayStatus,
    ListenerSetStatus,
    ListenerStatus,
    ParentStatus,
    PolicyStatus,
    RouteStatus,
    Status,
)
from xds.translate.conditions import ACCEPTED, PROGRAMMED, condition, field_problem, listed
from xds.translate.defects import defects_of
from xds.translate.guards.closing import Denial, closed_listeners

Owner = TypeVar("Owner", GatewayStatus, ListenerSetStatus)
Entry = TypeVar(
    "Entry", GatewayStatus, ListenerSetStatus, ListenerStatus, ParentStatus, AncestorStatus
)

_PARTLY = "PartiallyInvalid"


def with_guards(view: View, subject: Object, status: Status | None) -> Status | None:
    unread = _unread(view, subject)
    match status:
        case GatewayStatus():
            return _refused(subject, _of_listeners(view, subject, status), unread)
        case ListenerSetStatus():
            return _refused(subject, _of_listeners(view, subject, status), unread)
        case RouteStatus():
            return RouteStatus(tuple(_refused(subject, each, unread) for each in status.parents))
        case PolicyStatus():
            return PolicyStatus(tuple(_refused(subject, each, unread) for each in status.ancestors))
    return status


def _unread(view: View, subject: Object) -> list[Problem]:
    defects = defects_of(view, subject.ref)
    problems = defects.problems if defects and not defects.partial else ()
    return [field_problem(each.field, each.cause, ACCEPTED, "Invalid") for each in problems]


def _of_listeners(view: View, owner: Object, status: Owner) -> Owner:
    gateway, prefix = owner.ref, ""
    if isinstance(owner, ListenerSet) and owner.gateway:
        gateway, prefix = owner.gateway, f"{owner.ref.path}/"
    closed = view.derive(closed_listeners, gateway)
    denials = [closed.get(prefix + each.name, ()) for each in status.listeners]
    listeners = tuple(
        _refused(owner, each, _problems(own))
        for each, own in zip(status.listeners, denials, strict=True)
    )
    problems = _problems(each for own in denials for each in own)
    status = replace(status, listeners=listeners)
    if not problems or not any(map(_is_accepted, listeners)):
        return _refused(owner, status, problems)
    if not _is_accepted(status):
        return status
    return _with(owner, status, ACCEPTED, True, "ListenersNotValid", listed(problems))


def _problems(denials: Iterable[Denial]) -> list[Problem]:
    return list(dict.fromkeys(replace(each.problem, subject=each.target) for each in denials))


def _is_accepted(entry: Entry) -> bool:
    return any((each.type, each.status) == (ACCEPTED, "True") for each in entry.conditions)


def _refused(subject: Object, entry: Entry, problems: Sequence[Problem]) -> Entry:
    if not problems:
        return entry
    entry = replace(entry, conditions=tuple(c for c in entry.conditions if c.type != _PARTLY))
    if any(each.type == PROGRAMMED for each in entry.conditions):
        entry = _with(subject, entry, PROGRAMMED, False, "Invalid", listed(problems))
    return _with(subject, entry, ACCEPTED, False, problems[0].reason, listed(problems))


def _with(subject: Object, entry: Entry, type_: str, holds: bool, reason: str, text: str) -> Entry:
    conditions = {each.type: each for each in entry.conditions}
    conditions[type_] = condition(subject, type_, holds, reason, text)
    return replace(entry, conditions=tuple(conditions.values()))
