"""Problems in an object's fields, and the status conditions that they bear on."""

from collections.abc import Iterable

from xds.kube.meta import Object
from xds.model.problem import Problem, Severity
from xds.model.ref import Ref
from xds.model.status import Condition

ACCEPTED = "Accepted"
RESOLVED_REFS = "ResolvedRefs"
CONFLICTED = "Conflicted"
PROGRAMMED = "Programmed"

_MAX_MESSAGE = 4096


def field_problem(field: str, message: str, condition: str = "", reason: str = "") -> Problem:
    """A problem in one field. One that bears on no condition is a warning."""
    severity = Severity.ERROR if condition else Severity.WARNING
    return Problem(message, field=field, severity=severity, condition=condition, reason=reason)


class InvalidField(Exception):
    """Gives up on the part of an object that is being translated."""

    def __init__(
        self, field: str, message: str, condition: str = ACCEPTED, reason: str = "UnsupportedValue"
    ) -> None:
        super().__init__(message)
        self.fault = field_problem(field, message, condition, reason)


def not_permitted(field: str, source: Ref, target: Ref) -> Problem:
    message = (
        f"no ReferenceGrant in namespace {target.namespace} lets "
        f"{source.kind}s of {source.namespace} refer to {target}"
    )
    return field_problem(field, message, RESOLVED_REFS, "RefNotPermitted")


def condition(subject: Object, type_: str, holds: bool, reason: str, message: str) -> Condition:
    generation = subject.metadata.generation
    return Condition(
        type_, "True" if holds else "False", reason, message[:_MAX_MESSAGE], generation
    )


def judged(subject: Object, type_: str, faults: Iterable[Problem], otherwise: str) -> Condition:
    """A condition that is true unless a fault bears on it. The first fault gives the reason."""
    against = [fault for fault in faults if fault.condition == type_]
    if against:
        return condition(subject, type_, False, against[0].reason, listed(against))
    return condition(subject, type_, True, type_, otherwise)


def listed(faults: Iterable[Problem]) -> str:
    return "; ".join(map(str, faults))
