"""Whether proxies must be left with the listeners and routes that they have."""

from xds.graph.view import View
from xds.model.defects import UnreadGuard
from xds.model.problem import Problem


def withholding(view: View) -> tuple[Problem, ...]:
    """The problems of whatever is unreadable and may guard any route."""
    return tuple(each.problem for each in view.all(UnreadGuard))


def withheld(view: View) -> bool:
    """Whether no routes may be sent, because a guard that cannot be read may cover any of them."""
    return bool(view.all(UnreadGuard))
