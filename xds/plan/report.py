"""A plan as a file to hand on: a sheet, or a page that needs nothing else."""

import csv
import io
import re
from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined

from xds.model.text import printable
from xds.plan import words
from xds.plan.model import Action, Plan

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
_MORE_FIGURES = (
    "hottest_pod_at_peak",
    "hottest_pod_after_zone_loss",
    "sick_zone_share",
    "pods_added",
    "cost_of_added_pods",
)
# What a spreadsheet would take for a formula, a number or a date, such as =x, 10/dec or may/12.
_NOT_TEXT = re.compile(
    r"[^a-z]|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ][0-9]+$", re.IGNORECASE
)


def as_csv(plan: Plan) -> str:
    """A row for each Service, and none for the total, so that a column can be summed."""
    sheet = io.StringIO()
    writer = csv.writer(sheet, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    texts = ("action", "advice", "set_aside", "apply")
    columns = (*_FIGURES, *texts, *_MORE_FIGURES, "place_pods")
    writer.writerow(["service", "pods", *columns])
    for case in plan.services:
        pods = ", ".join(f"{zone or 'no zone'}: {count}" for zone, count in case.pods.items())
        values = (getattr(case, name) for name in columns)
        cells = (_as_text(value) if isinstance(value, str) else value for value in values)
        writer.writerow([_as_text(case.name, 0), _as_text(pods, 0), *cells])
    return sheet.getvalue()


def _as_text(value: str, most_breaks: int = -1) -> str:
    plain = "\n".join(map(printable, value.split("\n", most_breaks)))
    return f"'{plain}" if _NOT_TEXT.match(plain) and not plain.startswith("#") else plain


def as_html(plan: Plan, today: date) -> str:
    templates = Environment(
        loader=PackageLoader("xds.plan"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(money=words.money, percent=words.percent, load=words.load)
    page = templates.get_template("report.html").render(
        plan=plan, today=today, words=words, bars=_bars(plan)
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _bars(plan: Plan) -> list[tuple[str, float, float]]:
    """The Services that gain most, each with its cost, or else its share, before and after."""
    bars = []
    for case in words.candidates(plan):
        before, after = case.cost_today, case.cost_recommended
        if plan.total.saving is None:
            before, after = case.cross_zone_today, case.cross_zone_recommended
        if before and case.action is not Action.NOTHING:
            bars.append((case.name, before, after or 0))
    return bars[:_MOST_CHARTED]
