"""What a source could not read, as inputs beside the objects that it could."""

from msgspec import Struct

from xds.model.problem import Problem

WITHHOLDING = (
    "this may guard something, and its targets cannot be read; "
    "no listeners or routes are sent until it is mended"
)
# The reason of a problem whose origin is a file that keeps all files' changes from being served.
HELD = "Held"


class Defects(Struct, frozen=True):
    """What is wrong with an object in a cluster. The key is its kind, namespace and name."""

    problems: tuple[Problem, ...]
    # The problems lie in single rules, listeners and the like, and the rest of it was read.
    partial: bool


class UnreadGuard(Struct, frozen=True):
    """Input that may guard any route, and cannot be read. Its source reports the problem."""

    problem: Problem
