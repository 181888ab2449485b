"""The input of a command that answers a question about it."""

from msgspec.structs import replace

from xds.cli.options import Inputs, fail, load
from xds.cli.printing import report
from xds.graph.graph import Graph
from xds.graph.view import View
from xds.kube.kinds import KINDS
from xds.model.problem import GUARDS_UNREAD, Severity

NOTHING_READ = "found no object of a kind that zonewise reads"


def count_objects(view: View) -> int:
    return sum(len(view.all(kind)) for kind in KINDS)


def read(inputs: Inputs) -> tuple[Graph, bool]:
    """Reports the problems, and says whether one is an error. Fails if nothing is left."""
    loaded = load(inputs)
    # Where traffic goes does not depend on guards, so these commands need no right to read them.
    problems = [
        replace(each, severity=Severity.WARNING) if each.reason == GUARDS_UNREAD else each
        for each in loaded.problems
    ]
    broken = report(problems)
    if not count_objects(loaded.graph):
        fail(NOTHING_READ)  # as when the kubectl before the pipe has failed
    return loaded.graph, broken
