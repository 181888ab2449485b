"""`--namespace` and `--selector` on files, where no API server does the choosing."""

import re
from collections.abc import Mapping
from dataclasses import replace

from xds.cli.options import Inputs
from xds.cli.reading import read
from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.kube.kinds import KINDS

# Scope.parse has checked the grammar, so this only has to take a requirement apart.
_REQUIREMENT = re.compile(r"(!?)\s*([^\s=!<>]+)\s*(==?|!=|<|>|notin|in|)\s*\(?([^)]*)\)?")


def read_narrowed(inputs: Inputs) -> tuple[Graph, bool]:
    """As `read`, and files give what a cluster with the same objects would."""
    if inputs.kubernetes:
        return read(inputs)
    scope = inputs.scope()
    graph, broken = read(replace(inputs, selectors=None, namespaces=None))
    for kind in KINDS:
        selector = scope.labels(kind.KIND)
        namespaces = scope.namespaces if kind.KIND.namespaced else ()
        graph.apply(
            Change(kind, each.key, None)
            for each in graph.all(kind)
            if (namespaces and each.metadata.namespace not in namespaces)
            or (selector and not selects(selector, each.metadata.labels))
        )
    return graph, broken


def selects(selector: str, labels: Mapping[str, str]) -> bool:
    return all(_holds(each.strip(), labels) for each in re.split(r",(?![^()]*\))", selector))


def _holds(requirement: str, labels: Mapping[str, str]) -> bool:
    match = _REQUIREMENT.fullmatch(requirement)
    assert match, requirement
    negated, key, operator, operand = match.groups()
    value, listed = labels.get(key), [each.strip() for each in operand.split(",")]
    match operator:
        case "":
            return (value is None) == bool(negated)
        case "<" | ">":
            if not (value and re.fullmatch(r"[0-9]{1,18}", value)):
                return False
            return int(value) < int(operand) if operator == "<" else int(value) > int(operand)
    return (value in listed) == (operator in ("=", "==", "in"))
