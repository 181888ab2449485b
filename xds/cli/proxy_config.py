"""`zonewise proxy-config`."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, BadParameter, Option

from xds.cli.asking import ask_or_fail
from xds.cli.printing import console, print_json, print_table, table, text, warn
from xds.explain.proxy_config_model import Delivery, ProxyConfig, SentResource
from xds.model.resource import ResourceType

_TYPES = ", ".join(kind.label for kind in ResourceType)


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


def command(
    proxy: Annotated[str, Argument(help="The id of a connected proxy.", metavar="ID")],
    server: Annotated[str, Option(metavar="URL", help="The admin address of any replica.")],
    kind: Annotated[str, Option("--type", metavar="TYPE", help=f"One of {_TYPES}.")] = "",
    name: Annotated[str, Option(help="Only resources with this in their name.")] = "",
    output: Annotated[
        Output, Option("-o", "--output", help="json adds the content of all but secrets.")
    ] = Output.TABLE,
) -> None:
    """Show what a proxy has been sent, and whether it has acknowledged it."""
    if kind and kind.lower() not in (each.label for each in ResourceType):
        raise BadParameter(f"{kind!r} is not one of {_TYPES}", param_hint="--type")
    as_json = output is Output.JSON
    query = {"proxy": proxy, "type": kind.lower(), "name": name, "bodies": "1" * as_json}
    config = ask_or_fail(server, "/proxy-config", query, ProxyConfig)
    warn(config.notes)
    if as_json:
        print_json({"proxy": config.proxy, "resources": list(map(_as_json, config.resources))})
        return
    rows = table("Type", "Name", "Version", "State")
    for each in config.resources:
        state = text(each.state, style="" if each.state is Delivery.ACKNOWLEDGED else "yellow")
        rows.add_row(each.type.label, text(each.name), text(each.version), state)
    print_table(console(), rows)


def _as_json(resource: SentResource) -> dict[str, object]:
    from xds.resources.readable import readable

    return {
        "type": resource.type.label,
        "name": resource.name,
        "version": resource.version,
        "state": resource.state,
        "resource": readable(resource.type, resource.body) if resource.body else None,
    }
