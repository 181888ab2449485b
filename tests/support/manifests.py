"""Objects and graphs from YAML text."""

from textwrap import dedent

from xds.graph.graph import Graph
from xds.graph.view import Change
from xds.model.problem import Severity
from xds.model.settings import Settings
from xds.sources.files.content import read_content


def changes_of(yaml_text):
    """One change for each object, for `Graph.apply`. Fails the test if one does not parse."""
    content = read_content("test.yaml", dedent(yaml_text).encode(), {})
    errors = [str(p) for p in content.problems if p.severity is Severity.ERROR]
    assert not errors, "\n".join(errors)
    return [Change(type(m.value), m.value.key, m.value) for m in content.manifests]


def graph_of(yaml_text, **settings):
    return Graph(Settings(**settings), changes_of(yaml_text))


def parse_problems(yaml_text):
    """What reading this text as test.yaml reports, as text."""
    return [str(p) for p in read_content("test.yaml", dedent(yaml_text).encode(), {}).problems]
