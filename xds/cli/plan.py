"""`zonewise plan`."""

from enum import StrEnum
from typing import Annotated

import typer
import yaml
from rich.console import Console
from typer import Argument, BadParameter, Option

from xds.cli.options import Inputs, fail, with_inputs
from xds.cli.printing import console, print_json, print_table, table, text, warn
from xds.cli.reading import read
from xds.explain.plan_model import BackendPlan, Plan, Scenario
from xds.explain.plans import plan
from xds.explain.subjects import Unknown
from xds.model.policy import Mode

_LARGEST = 1e12


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


@with_inputs
def command(
    inputs: Inputs,
    backend: Annotated[
        str,
        Argument(
            help="A Service port, a Service or a route, as for explain. Default: all Services.",
            metavar="[BACKEND]",
            show_default=False,
        ),
    ] = "",
    demand: Annotated[
        list[str] | None,
        Option(metavar="ZONE=RPS,...", help="Requests a second from each zone. Default: equal."),
    ] = None,
    fail_zones: Annotated[
        list[str] | None, Option("--fail-zone", metavar="ZONE", help="Show the loss of this zone.")
    ] = None,
    gb_per_month: Annotated[
        float | None, Option(metavar="GB", help="A backend's traffic, both directions together.")
    ] = None,
    price_per_gb: Annotated[
        float | None, Option(metavar="PRICE", help="What a GB costs when it crosses zones.")
    ] = None,
    gateway: Annotated[str, Option(metavar="NS/NAME", help="Apply this Gateway's policy.")] = "",
    output: Annotated[Output, Option("-o", "--output", help="The format.")] = Output.TABLE,
) -> None:
    """Compare the modes for each backend, and recommend one. Nothing need be installed."""
    if (gb_per_month is None) != (price_per_gb is None):
        raise BadParameter("--gb-per-month and --price-per-gb go together")
    for flag, amount in (("--gb-per-month", gb_per_month), ("--price-per-gb", price_per_gb)):
        if not 0 <= (amount or 0) <= _LARGEST:
            raise BadParameter(f"{amount} is not between 0 and {_LARGEST:g}", param_hint=flag)
    fail_zone, *others = fail_zones or [""]
    if others:
        raise BadParameter("give it once: a plan loses one zone", param_hint="--fail-zone")
    scenario = Scenario(
        backend=backend,
        gateway=gateway,
        demand=_demand(",".join(demand), fail_zone) if demand else (),
        fail_zone=fail_zone,
        gb_per_month=gb_per_month,
        price_per_gb=price_per_gb or 0,
    )
    graph, broken = read(inputs)
    try:
        result = graph.derive(plan, scenario)
    except Unknown as error:
        fail(text(str(error)).plain)
    if output is Output.JSON:
        print_json(result)
    else:
        _print_plan(console(), result)
    warn(result.warnings)
    raise typer.Exit(int(broken))


def _demand(given: str, fail_zone: str) -> tuple[tuple[str, float], ...]:
    rates: dict[str, float] = {}
    for entry in given.split(","):
        zone, _, number = (part.strip() for part in entry.partition("="))
        try:
            if not zone or not 0 <= float(number) <= _LARGEST:
                raise ValueError
        except ValueError:
            message = f"{entry!r} is not ZONE=RPS, such as zone-a=700"
            raise BadParameter(message, param_hint="--demand") from None
        if zone in rates:
            raise BadParameter(f"{zone!r} is given twice", param_hint="--demand")
        rates[zone] = float(number)
    if not any(rate for zone, rate in rates.items() if zone != fail_zone):
        other = " other than the one that fails" if fail_zone else ""
        raise BadParameter(f"some zone{other} must have a rate above 0", param_hint="--demand")
    return tuple(rates.items())


def _print_plan(out: Console, result: Plan) -> None:
    if not result.backends:
        out.print("There is no Service port to plan for.\n")
    for backend in result.backends:
        _print_backend(out, backend)
    out.print("Assumptions", style="bold")
    out.print(text(*(f"- {line}" for line in result.assumptions)), soft_wrap=True)

    needed = [advice for advice in result.advice if advice.needed]
    for advice in needed:
        if advice.edit:
            line = f"To make {advice.target} {advice.mode}, change the mode in {advice.edit}."
            out.print(text("", line), soft_wrap=True)
    if manifests := [advice.policy for advice in needed if advice.policy]:
        out.print("\nPolicies to apply", style="bold")
        typer.echo(yaml.safe_dump_all(manifests, explicit_start=True, sort_keys=False), nl=False)
    elif result.backends and not needed:
        out.print("\nThere is no policy to apply: the recommended modes are those in effect.")


def _print_backend(out: Console, backend: BackendPlan) -> None:
    pods = ", ".join(f"{zone or 'no zone'} {count}" for zone, count in backend.pods.items())
    demand = ", ".join(f"{zone} {share:.0%}" for zone, share in backend.demand.items())
    out.print(text(backend.name, style="bold"), soft_wrap=True)
    out.print(text(f"Ready pods: {pods or 'none'}", f"Demand: {demand or 'from no known zone'}"))

    forecasts = backend.modes.values()
    columns = ["Cross-zone", "Hottest pod"]
    columns += ["Unserved"] * any(f.unserved_share for f in forecasts)
    columns += ["Cost a month"] * any(f.monthly_cost is not None for f in forecasts)
    rows = table("Mode", *columns, "", numeric=columns)
    for mode, forecast in backend.modes.items():
        cells = {
            "Cross-zone": f"{forecast.cross_zone_share:.1%}",
            "Hottest pod": f"{forecast.hottest_pod:.2f}x mean",
            "Unserved": f"{forecast.unserved_share or 0:.1%}",
            "Cost a month": f"{forecast.monthly_cost or 0:,.2f}",
        }
        style = "bold" if mode is backend.recommended else ""
        rows.add_row(
            mode, *(cells[column] for column in columns), _mark(backend, mode), style=style
        )
    print_table(out, rows)
    notes = (f"Note: {note}" for note in backend.notes)
    out.print(text(f"Use {backend.recommended}: {backend.reason}.", *notes, ""), soft_wrap=True)


def _mark(backend: BackendPlan, mode: Mode) -> str:
    marks = {"recommended": backend.recommended, "as configured": backend.mode}
    return ", ".join(word for word, marked in marks.items() if marked is mode)
