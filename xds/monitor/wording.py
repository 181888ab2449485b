"""Figures and states as the page's lists show them. The filter searches these same words."""

from collections.abc import Iterable


def matches(query: str, texts: Iterable[str]) -> bool:
    """Whether every word of the query is somewhere in the texts, in any case."""
    whole = " ".join(texts).casefold()
    return all(word in whole for word in query.casefold().split())


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{round(value, 1):g}"


def per_second(rate: float) -> str:
    return "<0.1/s" if 0 < rate < 0.05 else f"{number(rate)}/s"


def milliseconds(value: float) -> str:
    return "<1 ms" if value < 1 else f"{number(value)} ms"


def zone_name(zone: str) -> str:
    return zone or "unknown zone"
