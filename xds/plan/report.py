"""A plan as a file to hand on: a sheet, or a page that needs nothing else."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files

from xds.cli.printing import text
from xds.plan import words
from xds.plan.model import Action, Plan, ServiceCase

_MOST_CHARTED = 12
_FIGURES = (
    "gb_per_month",
    "cross_zone_today",
    "cross_zone_recommended",
    "hottest_pod_today",
    "hottest_pod_recommended",
    "cost_today",
    "cost_recommended",
    "saving",
)
# What a spreadsheet would take for a formula, a number or a date, such as =x, 10/dec or may/12.
_NOT_TEXT = re.compile(
    r"[^a-z]|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ][0-9]+$", re.IGNORECASE
)


def as_csv(plan: Plan) -> str:
    """A row for each Service, and none for the total, so that a column can be summed."""
    sheet = io.StringIO()
    writer = csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["service", "pods", *_FIGURES, "action", "advice", "set_aside", "apply"])
    for case in plan.services:
        pods = ", ".join(f"{zone or 'no zone'}: {count}" for zone, count in case.pods.items())
        rest = (case.action, case.advice, case.set_aside or "", case.apply or "")
        figures = (getattr(case, name) for name in _FIGURES)
        writer.writerow([_as_text(case.name, 0), _as_text(pods, 0), *figures, *map(_as_text, rest)])
    return sheet.getvalue()


def _as_text(value: str, most_breaks: int = -1) -> str:
    plain = text(*value.split("\n", most_breaks)).plain
    return f"'{plain}" if _NOT_TEXT.match(plain) and not plain.startswith("#") else plain


def as_html(plan: Plan) -> str:
    style = files("xds.plan").joinpath("report.css").read_text()
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        '<meta http-equiv="Content-Security-Policy"'
        " content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>Cross-zone traffic</title><style>{style}</style>"
    )
    body = "\n".join(_sections(plan))
    page = f'<!doctype html>\n<html lang="en"><head>{head}</head><body>\n{body}\n</body></html>\n'
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _sections(plan: Plan) -> Iterator[str]:
    priced, cases = plan.total.saving is not None, words.candidates(plan)
    yield "<h1>Cross-zone traffic: what it costs, and what can be saved</h1>"
    yield _headline(plan) if plan.services else "<p>There is no Service to plan for.</p>"
    if steps := words.by_action(plan):
        yield "<h2>Where the saving comes from</h2>"
        rows = ((words.ACTIONS[a], str(n), *[words.money(x)] * priced) for a, n, x in steps)
        yield _table(("What to do", "Services", *["Saving a month"] * priced), rows, (1, 2))
    if charted := [c for c in cases if c.action is not Action.NOTHING and _bar(c, priced)[0]]:
        yield "<h2>The Services that gain most</h2>"
        yield _chart(charted[:_MOST_CHARTED], priced)
    if cases:
        yield from _ranking(plan, cases, priced)
    if aside := words.set_aside(plan):
        yield "<h2>Set aside, as they cannot gain</h2>"
        if cost := words.cost_set_aside(plan):
            yield f"<p>They make up {words.money(cost)} of today's cost.</p>"
        yield _table(("Reason", "Services"), ((why, ", ".join(n)) for why, n in aside.items()), ())
    if plan.no_data:
        yield "<h2>No data</h2><p>These have no traffic on record, and so count for nothing:"
        yield f"{escape(', '.join(plan.no_data))}.</p>"
    for heading, lines in (("Assumptions", plan.assumptions), ("Warnings", plan.warnings)):
        if lines:
            yield f"<h2>{heading}</h2><ul>{''.join(f'<li>{escape(x)}</li>' for x in lines)}</ul>"
    if to_apply := sorted((c.apply for c in cases if c.apply), key=lambda x: x.startswith("---")):
        yield "<h2>What to apply</h2><pre>{}</pre>".format(escape("\n".join(to_apply)))


def _headline(plan: Plan) -> str:
    total = plan.total
    before, after = total.cross_zone_today, total.cross_zone_recommended
    if total.saving is None:
        cards = [
            ("Today", f"{before:.0%}", "of traffic crosses zones"),
            ("After the advice", f"{after:.0%}", "crosses zones"),
            ("Saving", f"{before - after:.0%}", "of traffic; no volume was given"),
        ]
    else:
        cards = [
            ("Today", words.money(total.cost_today), f"a month; {before:.0%} crosses zones"),
            (
                "After the advice",
                words.money(total.cost_recommended),
                f"a month; {after:.0%} crosses",
            ),
            ("Saving", words.money(total.saving), f"a month, or {total.saving * 12:,.0f} a year"),
        ]
    shown = (f"<div>{title}<b>{figure}</b>{note}</div>" for title, figure, note in cards)
    return f'<div class="cards">{"".join(shown)}</div>'


def _ranking(plan: Plan, cases: Sequence[ServiceCase], priced: bool) -> Iterator[str]:
    zones = words.zones_of(plan)
    yield "<h2>Each Service</h2>"
    yield f"<p>Pods are those ready in {escape(' / '.join(z or 'no zone' for z in zones))}.</p>"
    rows = (
        (
            case.name,
            words.pods(case, zones),
            words.percent(case.cross_zone_today),
            words.percent(case.cross_zone_recommended),
            *[words.money(case.cost_today), words.money(case.saving)] * priced,
            case.advice,
        )
        for case in cases
    )
    headings = ("Service", "Pods", "Crosses", "After", *["Cost today", "Saving"] * priced, "Advice")
    yield _table(headings, rows, range(1, len(headings) - 1))


def _bar(case: ServiceCase, priced: bool) -> tuple[float, float]:
    if priced:
        return case.cost_today or 0, case.cost_recommended or 0
    return case.cross_zone_today or 0, case.cross_zone_recommended or 0


def _chart(cases: Sequence[ServiceCase], priced: bool) -> str:
    """Names and figures are text beside the bars, so that they wrap on a narrow screen."""
    longest = max(max(_bar(case, priced)) for case in cases)
    say = words.money if priced else words.percent
    rows = []
    for case in cases:
        before, after = _bar(case, priced)
        bars = "".join(
            f'<rect class="{kind}" height="16" width="{amount / longest:.1%}"/>'
            for kind, amount in (("saved", before), ("stays", after))
        )
        rows.append(
            f'<span>{escape(case.name)}</span><svg height="16" aria-hidden="true">{bars}</svg>'
            f"<span>{say(before)} to {say(after)}</span>"
        )
    unit = "Cost a month" if priced else "Share that crosses zones"
    key = f'{unit} today: <i class="stays"></i>stays <i class="saved"></i>is saved'
    return (
        f'<figure><figcaption>{key}</figcaption><div class="chart">{"".join(rows)}</div></figure>'
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        marks = (' class="number"' if n in numeric else "" for n in range(len(cells)))
        made = (f"<{tag}{m}>{escape(cell)}</{tag}>" for m, cell in zip(marks, cells, strict=True))
        return f"<tr>{''.join(made)}</tr>\n"

    body = "".join(line("td", row) for row in rows)
    return f'<div class="wide"><table><thead>{line("th", headings)}</thead>{body}</table></div>'
