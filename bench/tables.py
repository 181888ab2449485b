"""The results as Markdown tables, each placed between its own pair of comments in a page."""

import re
from collections.abc import Iterable, Iterator, Sequence

from bench.checks import checks
from bench.plan import ROUTE_COUNTS, SERVERS
from bench.results import Figure, Key, Results
from bench.rows import MEASURE_NAMES, PEER_NAMES, rows


def tables(results: Results) -> dict[str, str]:
    """For the manual."""
    return {
        "machine": f"Measured on {results.machine}.",
        "figures": markdown(["Scene", "Measure", "zonewise", "Peer", "Ratio"], _figures(results)),
    }


def further_tables(results: Results) -> Iterator[str]:
    """For whoever works on the server."""
    routes = ["Routes", "Change to ACK", "Change to response", "CPU", "CPU to build them all"]
    for header, lines in (
        (["Scene", "Measure", *SERVERS], [*_all_servers(results)]),
        (["Check", "zonewise", "At most", ""], [*_checks(results)]),
        (routes, [*_routes(results)]),
    ):
        if lines:
            yield markdown(header, lines)


def fill(page: str, parts: dict[str, str]) -> str:
    """Replaces what is between `<!-- NAME -->` and `<!-- /NAME -->`, or else appends it."""
    for name, text in parts.items():
        block = f"<!-- {name} -->\n{text}\n<!-- /{name} -->"
        found = re.search(f"<!-- {name} -->.*?<!-- /{name} -->", page, re.DOTALL)
        page = page.replace(found[0], block) if found else f"{page}\n{block}\n"
    return page


def number(value: float) -> str:
    """Two or three digits, which is as many as repeat."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.2g}"


def amount(value: float, measure: str) -> str:
    scale, unit = _unit(value, measure)
    return f"{number(value * scale)} {unit}"


def _unit(value: float, measure: str) -> tuple[int, str]:
    fixed = {"peak_rss": (1, "MiB"), "share": (100, "%")}
    return fixed.get(measure) or ((1000, "ms") if value < 1 else (1, "s"))


def _spread(figure: Figure | None, measure: str) -> str:
    if figure is None:
        return ""
    text = amount(figure.median, measure)
    if figure.least < figure.most:
        scale, _ = _unit(figure.median, measure)
        text += f" ({number(figure.least * scale)}-{number(figure.most * scale)})"
    return text


def _mark(met: bool) -> str:
    return "met" if met else "**missed**"


def _figures(results: Results) -> Iterator[list[str]]:
    shape = title = ""
    for row in rows():
        ours, theirs = row.figures(results)
        gave_up = results.figure(row.key, row.scene, "gave_up")
        if ours is None and gave_up is None:
            continue
        if row.shape != shape:
            peer = f"**{PEER_NAMES[row.peer]}**" if theirs else ""
            yield [f"**{row.shape}**", "", "", peer, ""]
            shape, title = row.shape, ""
        ratio = ours.median / theirs.median if ours and theirs else 0
        yield [
            row.title if row.title != title else "",
            MEASURE_NAMES[row.measure],
            f"**not within {gave_up.most:g} s**" if gave_up else _spread(ours, row.measure),
            _spread(theirs, row.measure),
            f"**{number(ratio)}**" if ratio > 1 else number(ratio) if ratio else "",
        ]
        title = row.title


def _all_servers(results: Results) -> Iterator[list[str]]:
    for row in rows():
        keys = (row.key._replace(server=server) for server in SERVERS)
        cells = [_spread(results.figure(k, row.scene, row.measure), row.measure) for k in keys]
        if any(cells[1:]):
            yield [f"{row.shape}: {row.title}", MEASURE_NAMES[row.measure], *cells]


def _checks(results: Results) -> Iterator[list[str]]:
    for what, value, limit, unit in checks(results):
        measured, most = (f"{number(x)} {unit}".strip() for x in (value, limit))
        yield [what, measured, most, _mark(value <= limit)]


def _routes(results: Results) -> Iterator[list[str]]:
    columns = [("routes", m) for m in ("seconds", "server_seconds", "cpu")] + [("build", "cpu")]
    for count in ROUTE_COUNTS:
        key = Key(f"{count}-routes", "delta")
        cells = [_spread(results.figure(key, scene, m), m) for scene, m in columns]
        if any(cells):
            yield [f"{count:,}", *cells]


def markdown(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *lines])
