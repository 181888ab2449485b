"""The input of a command that answers a question about it."""

from xds.cli.options import Inputs, fail, load
from xds.cli.printing import report
from xds.graph.graph import Graph
from xds.graph.view import View
from xds.kube.kinds import KINDS

NOTHING_READ = "found no object of a kind that zonewise reads"


def count_objects(view: View) -> int:
    return sum(len(view.all(kind)) for kind in KINDS)


def read(inputs: Inputs) -> tuple[Graph, bool]:
    """Reports the problems, and says whether one is an error. Fails if nothing is left."""
    loaded = load(inputs)
    broken = report(loaded.problems)
    if not count_objects(loaded.graph):
        fail(NOTHING_READ)  # as when the kubectl before the pipe has failed
    return loaded.graph, broken
