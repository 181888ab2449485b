"""`zonewise explain`."""

from enum import StrEnum
from typing import Annotated

import msgspec
import typer
from typer import Argument, BadParameter, Option

from xds.cli.asking import ask_or_fail
from xds.cli.explain_table import print_explanation
from xds.cli.options import Inputs, fail, with_inputs
from xds.cli.printing import print_json, text, warn
from xds.cli.reading import read
from xds.explain.explanation_model import Explanation, Question
from xds.explain.explanations import explain
from xds.explain.subjects import Unknown
from xds.model.resource import ResourceType


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    XDS = "xds"


@with_inputs
def command(
    inputs: Inputs,
    backend: Annotated[
        str,
        Argument(
            help="A Service port (shop/web:80), a Service or route (shop/web, web,"
            " httproute/shop/web), or a cluster's name. Default: all.",
            metavar="[BACKEND]",
            show_default=False,
        ),
    ] = "",
    zone: Annotated[str, Option(help="The proxy's zone.")] = "",
    region: Annotated[str, Option(help="Its region. Default: that of the zone's Nodes.")] = "",
    sub_zone: Annotated[str, Option(help="Its sub-zone.")] = "",
    node: Annotated[str, Option(help="Its Node, whose labels give the rest.")] = "",
    gateway: Annotated[str, Option(metavar="NS/NAME", help="Its Gateway.")] = "",
    server: Annotated[
        str, Option(metavar="URL", help="Ask a running server, at its admin address.")
    ] = "",
    proxy: Annotated[
        str, Option(metavar="ID", help="With --server: a connected proxy, not a location.")
    ] = "",
    output: Annotated[
        Output, Option("-o", "--output", help="xds is the assignments as Envoy gets them.")
    ] = Output.TABLE,
) -> None:
    """Show what a proxy at a location gets, and why."""
    question = Question(
        backend=backend, gateway=gateway, region=region, zone=zone, sub_zone=sub_zone, node=node
    )
    if proxy and not server:
        raise BadParameter("it needs --server", param_hint="--proxy")
    if proxy and question != Question(backend=backend):
        raise BadParameter("a proxy has its own location and Gateway", param_hint="--proxy")
    if not (server or inputs.given):
        raise BadParameter("give -f PATH, --kubernetes or --server URL")

    broken = False
    if server:
        # Not an error, since inside the server's container its variables name a source.
        warn(["--server is used, and not -f or --kubernetes"] if inputs.given else [])
        explanation = _ask(server, question, proxy, output is Output.XDS)
    else:
        graph, broken = read(inputs)
        try:
            explanation = explain(graph, question, output is Output.XDS)
        except Unknown as error:
            fail(text(str(error)).plain)

    warn(explanation.warnings)
    match output:
        case Output.TABLE:
            print_explanation(explanation)
        case Output.JSON:
            print_json(explanation)
        case Output.XDS:
            print_json({"resources": [_as_json(body) for body in explanation.assignments]})
    raise typer.Exit(int(broken))


def _ask(server: str, question: Question, proxy: str, with_bytes: bool) -> Explanation:
    query = {**msgspec.structs.asdict(question), "proxy": proxy, "xds": "1" * with_bytes}
    return ask_or_fail(server, "/explain", query, Explanation)


def _as_json(assignment: bytes) -> dict[str, object]:
    from envoy_data_plane.envoy.config.endpoint.v3 import ClusterLoadAssignment

    return {"@type": ResourceType.ASSIGNMENT, **ClusterLoadAssignment.parse(assignment).to_dict()}
