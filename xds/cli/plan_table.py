"""A plan, laid out for a terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.markup import escape

from xds.cli.printing import console, print_table, table, text
from xds.plan import words
from xds.plan.model import Action, BackendPlan, Plan, ServiceCase

# What keeps the summary of any cluster inside two screens.
_MOST_RANKED = 10
_MOST_LINES_TO_APPLY = 6
_MOST_NAMES = 3

_STRESS = ["At peak", "Zone lost", "Sick zone"]
_LEGEND = (
    "At peak, Zone lost: the busiest pod's load. Sick zone: the most of a zone's requests that"
    " go to failing pods."
)


def print_plan(result: Plan, detail: bool) -> None:
    out = console()
    if not (result.backends or result.services):
        out.print("There is no Service port to plan for.\n")
    if result.services:
        _print_total(out, result)
        _print_ranking(out, result, detail)
        if detail:
            _print_remedies(out, result)
        _print_left_out(out, result, detail)
        _print_to_apply(out, result, detail)
    # An ExternalName has no pods to compare modes on, and yet fails no request.
    backends = [
        each
        for each in result.backends
        if any(forecast.hottest_pod or forecast.unserved_share for forecast in each.modes.values())
    ]
    if detail and backends:
        out.print("Each mode, for the traffic that passes a zonewise proxy\n", style="bold")
        # Under --gb-per-month each port is priced at the whole volume, which misleads in a list.
        for backend in backends:
            _print_backend(out, backend, with_cost=len(result.backends) == 1)
    out.print("Assumptions", style="bold")
    out.print(text(*(f"- {line}" for line in result.assumptions)), soft_wrap=True)


def _print_total(out: Console, result: Plan) -> None:
    total, priced = result.total, result.total.saving is not None
    groups = [each for each in words.by_action(result) if each.action is not Action.NOTHING]
    groups *= len(result.services) > 1
    columns = ["Cross-zone", *[f"{result.currency} a month"] * priced, *_STRESS[:2] * bool(groups)]
    headings = [words.services(len(result.services)), *columns, *_STRESS[2:] * bool(groups)]
    rows = table(*map(escape, headings), numeric=list(map(escape, columns)))
    for label, share, cost, style in (
        ("Today, under kube-proxy", total.cross_zone_today, total.cost_today, ""),
        ("After the advice", total.cross_zone_recommended, total.cost_recommended, ""),
        ("Saving", total.cross_zone_today - total.cross_zone_recommended, total.saving, "bold"),
    ):
        rows.add_row(label, f"{share:.1%}", *[words.money(cost)] * priced, style=style)
    for group in groups:
        label = f"  {words.ACTIONS[group.action]}: {group.services}"
        worst = (group.worst_at_peak, group.worst_after_zone_loss, group.worst_sick_zone)
        rows.add_row(label, "", *[words.money(group.saving)] * priced, *worst)
    print_table(out, rows)
    if groups:
        out.print(_LEGEND, soft_wrap=True)
    if not priced:
        out.print("For costs, add --traffic FILE, --prometheus URL or --gb-per-month GB.")
    out.print()


def _ranked(result: Plan, detail: bool) -> list[ServiceCase]:
    cases = words.candidates(result)
    if detail:
        return cases
    return [case for case in cases if case.action is not Action.NOTHING][:_MOST_RANKED]


def _print_ranking(out: Console, result: Plan, detail: bool) -> None:
    shown, zones = _ranked(result, detail), words.zones_of(result)
    columns = ["Cross-zone", *["Today", "Saving"] * (result.total.saving is not None)]
    rows = table("Service", "Pods", *columns, "Advice", numeric=columns)
    for case in shown:
        shares = " to ".join(
            map(words.percent, (case.cross_zone_today, case.cross_zone_recommended))
        )
        figures = [shares, words.money(case.cost_today), words.money(case.saving)][: len(columns)]
        rows.add_row(text(case.name), words.layout(case.pods, zones), *figures, text(case.advice))
    if shown:
        print_table(out, rows)
        out.print(text(f"Pods are those ready in {' / '.join(z or 'no zone' for z in zones)}."))
    rest = [case for case in words.candidates(result) if case not in shown]
    if rest:
        idle = sum(case.action is Action.NOTHING for case in rest)
        out.print(
            f"Not listed: {len(rest) - idle} with advice, {idle} best left as they are."
            " Name a Service, or add --detail."
        )
    if shown or rest:
        out.print()


def _print_remedies(out: Console, result: Plan) -> None:
    zones, columns = words.zones_of(result), ["Cross-zone", "Busiest pod", *_STRESS[:2]]
    for case in words.candidates(result):
        rows = table("Remedy", "Pods", *columns, _STRESS[2], "", numeric=columns)
        for remedy in case.remedies:
            advised = remedy is words.chosen(case)
            rows.add_row(
                remedy.action,
                words.layout(remedy.pods or case.pods, zones),
                words.percent(remedy.cross_zone_share),
                words.load(remedy.hottest_pod),
                words.load(remedy.hottest_pod_at_peak),
                words.load(remedy.hottest_pod_after_zone_loss),
                words.sick_zone(remedy),
                "advised" if advised else "" if remedy.holds else "overloads",
                style="bold" if advised else "",
            )
        out.print(text(f"Each remedy for {case.name}", style="bold"), soft_wrap=True)
        print_table(out, rows)
        out.print()
    if len(result.services) == 1 and words.candidates(result):
        out.print(_LEGEND, end="\n\n", soft_wrap=True)


def _print_left_out(out: Console, result: Plan, detail: bool) -> None:
    def some(names: Sequence[str], most: int = _MOST_NAMES) -> str:
        if detail or len(names) <= most:
            return ", ".join(names)
        return f"{', '.join(names[:most])} and {len(names) - most} more"

    lines = [f"- {why}: {some(names)}" for why, names in words.set_aside(result).items()]
    if lines:
        cost = words.cost_set_aside(result)
        stays = f" ({words.money(cost)} of today's cost)" if cost else ""
        out.print(f"Set aside, as they cannot gain{stays}", style="bold")
        out.print(text(*lines, ""), soft_wrap=True)
    if result.no_data:
        count, unknown = words.services(len(result.no_data)), words.without_data(result)
        lines = [f"- {why}: {some(names, 4 * _MOST_NAMES)}" for why, names in unknown.items()]
        if not detail and len(lines) > _MOST_NAMES + 1:
            lines[_MOST_NAMES:] = ["- --detail lists the rest"]
        out.print(f"No data, so no cost and no advice, for {count}", style="bold")
        out.print(text(*lines, ""), soft_wrap=True)


def _print_to_apply(out: Console, result: Plan, detail: bool) -> None:
    cases = [case for case in words.candidates(result) if case.apply]
    shown = list(cases) if detail else []
    for case in cases[len(shown) :]:
        lines = "\n".join(words.to_apply([*shown, case], False)).split("\n")
        if len(lines) > _MOST_LINES_TO_APPLY:
            break
        shown.append(case)
    if shown:
        heading = "To apply" if shown == cases else f"To apply, for the first {len(shown)}"
        if not detail and any(case.place_pods for case in cases):
            heading += " (name a Service for the commands that place its pods)"
        out.print(heading, style="bold")
        out.print(text(*"\n".join(words.to_apply(shown, detail)).split("\n"), ""), soft_wrap=True)


def _print_backend(out: Console, backend: BackendPlan, with_cost: bool) -> None:
    pods = ", ".join(f"{zone or 'no zone'} {count}" for zone, count in backend.pods.items())
    demand = ", ".join(f"{zone} {share:.0%}" for zone, share in backend.demand.items())
    out.print(text(backend.name, style="bold"), soft_wrap=True)
    out.print(text(f"Ready pods: {pods or 'none'}", f"Demand: {demand or 'from no known zone'}"))

    forecasts = backend.modes.values()
    columns = ["Cross-zone", "Hottest pod"]
    columns += ["Unserved"] * any(f.unserved_share for f in forecasts)
    columns += ["Cost a month"] * (with_cost and any(f.monthly_cost is not None for f in forecasts))
    rows = table("Mode", *columns, "", numeric=columns)
    for mode, forecast in backend.modes.items():
        cells = {
            "Cross-zone": f"{forecast.cross_zone_share:.1%}",
            "Hottest pod": f"{forecast.hottest_pod:.2f}x mean",
            "Unserved": f"{forecast.unserved_share or 0:.1%}",
            "Cost a month": words.money(forecast.monthly_cost),
        }
        marks = {"recommended": backend.recommended, "what zonewise would use": backend.mode}
        rows.add_row(
            mode,
            *(cells[column] for column in columns),
            ", ".join(word for word, marked in marks.items() if marked is mode),
            style="bold" if mode is backend.recommended else "",
        )
    print_table(out, rows)
    use = f"use {backend.recommended}: " if backend.recommended else ""
    notes = (f"Note: {note}" for note in backend.notes)
    out.print(
        text(f"Behind a proxy, {use}{backend.reason}.", *notes, ""),
        soft_wrap=True,
    )
