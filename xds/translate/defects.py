"""The parts of an object in a cluster that could not be read, and so must not be served."""

import re

from xds.graph.view import View
from xds.model.defects import Defects
from xds.model.problem import Problem
from xds.model.ref import Ref
from xds.translate.conditions import InvalidField

_PART = re.compile(
    r"spec\.(rules\[\d+\](\.matches\[\d+\])?|listeners\[\d+\]|parentRefs?(\[\d+\])?)"
)


def defects_of(view: View, ref: Ref) -> Defects | None:
    if not view.settings.live_cluster:
        return None
    return view.get(Defects, ref.kind, ref.namespace, ref.name)


def refuse_defects(view: View, ref: Ref, part: str, tls: bool = False) -> None:
    """Raises InvalidField for a defect in this rule, match, listener or parentRef.

    One that is in no part bears on every rule or listener, except that one in a Gateway's `tls`
    bears only on the listeners that use TLS.
    """
    defects = defects_of(view, ref)
    whole = not (".matches" in part or "parentRef" in part)
    for problem in defects.problems if defects and defects.partial else ():
        within = _part_of(problem)
        general = whole and not within and (tls or not problem.field.startswith("spec.tls."))
        if general or (within and within == part):
            raise InvalidField(problem.field, problem.cause)


def _part_of(problem: Problem) -> str:
    found = _PART.match(problem.field)
    return found[0] if found else ""
