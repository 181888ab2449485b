"""`zonewise plan`."""

import re
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from xds.cli.asking import http_address
from xds.cli.options import Inputs, fail, with_inputs
from xds.cli.plan_table import print_plan
from xds.cli.printing import print_json, text, warn
from xds.cli.reading import read
from xds.explain.subjects import Unknown
from xds.kube.duration import seconds
from xds.model.usage import Records, UsageError
from xds.plan.model import PEAK, PRICE_PER_GB, Scenario
from xds.plan.plans import plan
from xds.plan.prometheus import Prometheus
from xds.plan.report import as_csv, as_html
from xds.plan.traffic_file import read_traffic

_LARGEST = 1e12
_HIGHEST_PEAK = 100


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    HTML = "html"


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
        float | None,
        Option(metavar="GB", help="The traffic of all that is shown, both directions."),
    ] = None,
    price_per_gb: Annotated[
        float | None,
        Option(metavar="PRICE", help=f"Of a GB that crosses zones. Default: {PRICE_PER_GB}."),
    ] = None,
    price_per_pod: Annotated[
        float | None, Option(metavar="PRICE", help="What one more pod costs a month.")
    ] = None,
    currency: Annotated[str, Option(metavar="NAME", help="The currency of the prices.")] = "USD",
    peak: Annotated[
        float, Option(metavar="FACTOR", help="How many times its requests a zone sends at a peak.")
    ] = PEAK,
    gateway: Annotated[str, Option(metavar="NS/NAME", help="Apply this Gateway's policy.")] = "",
    output: Annotated[Output, Option("-o", "--output", help="The format.")] = Output.TABLE,
    traffic: Annotated[
        Path | None,
        Option(metavar="FILE", help="A CSV with the columns service, source_zone, gb_per_month."),
    ] = None,
    prometheus: Annotated[
        str, Option(metavar="URL", help="Read traffic from Istio's, Beyla's or our own metrics.")
    ] = "",
    window: Annotated[
        str, Option(metavar="DURATION", help="How far back to look in Prometheus.")
    ] = "7d",
    token_file: Annotated[
        Path | None,
        Option("--prometheus-token-file", metavar="FILE", help="Holds a bearer token."),
    ] = None,
    detail: Annotated[
        bool, Option("--detail", help="Every Service, and every mode of each port.")
    ] = False,
) -> None:
    """Show what cross-zone traffic costs, and the cheapest safe way to cut it.

    Nothing need be installed.
    """
    volumes = (traffic is not None) + bool(prometheus) + (gb_per_month is not None)
    if volumes > 1:
        raise BadParameter("give only one of --traffic, --prometheus and --gb-per-month")
    prices = {"--price-per-gb": price_per_gb, "--price-per-pod": price_per_pod}
    for flag, price in prices.items():
        if price is not None and not volumes:
            raise BadParameter(
                f"{flag} and a volume go together: --traffic, --prometheus or --gb-per-month"
            )
    if not 1 <= peak <= _HIGHEST_PEAK:
        raise BadParameter(f"{peak} is not between 1 and {_HIGHEST_PEAK}", param_hint="--peak")
    if not (currency.isprintable() and 1 <= len(currency) <= 8):
        raise BadParameter(f"{currency!r} is not such as USD or EUR", param_hint="--currency")
    if demand and (traffic or prometheus):
        raise BadParameter("the traffic says where it comes from", param_hint="--demand")
    for flag, amount in (("--gb-per-month", gb_per_month), *prices.items()):
        if not 0 <= (amount or 0) <= _LARGEST:
            raise BadParameter(f"{amount} is not between 0 and {_LARGEST:g}", param_hint=flag)
    fail_zone, *others = fail_zones or [""]
    if others:
        raise BadParameter("give it once: a plan loses one zone", param_hint="--fail-zone")
    rates = _demand(",".join(demand), fail_zone) if demand else ()
    graph, broken = read(inputs)
    try:
        scenario = Scenario(
            backend=backend,
            gateway=gateway,
            demand=rates,
            fail_zone=fail_zone,
            gb_per_month=gb_per_month,
            price_per_gb=PRICE_PER_GB if price_per_gb is None else price_per_gb,
            price_per_pod=price_per_pod,
            currency=currency,
            peak=peak,
            records=_from_file(traffic)
            if traffic
            else _from_prometheus(prometheus, window, token_file),
        )
        result = graph.derive(plan, scenario)
    except (Unknown, UsageError) as error:
        fail(text(str(error)).plain)
    match output:
        case Output.TABLE:
            print_plan(result, detail or bool(backend) or len(result.services) == 1)
        case Output.JSON:
            print_json(result)
        case Output.CSV:
            typer.echo(as_csv(result), nl=False)
        case Output.HTML:
            typer.echo(as_html(result, date.today()), nl=False)
    warn(result.warnings)
    raise typer.Exit(int(broken))


def _from_file(path: Path) -> tuple[Records, ...]:
    records, warnings = read_traffic(path)
    warn(warnings)
    return (records,)


def _from_prometheus(url: str, window: str, token_file: Path | None) -> tuple[Records, ...]:
    if not url:
        return ()
    try:
        length = int(seconds(window))
    except (ValueError, OverflowError):
        length = 0
    if length < 1:
        raise BadParameter(f"{window!r} is not such as 6h, 7d or 4w", param_hint="--window")
    try:
        token = token_file.read_text(errors="replace").strip() if token_file else ""
    except OSError as error:
        fail(f"{token_file}: {error.strerror}")
    if not re.fullmatch(r"[!-~]*", token):
        fail(f"{token_file}: is not one token on one line")
    return Prometheus(http_address(url, "--prometheus"), length, token).records()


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
