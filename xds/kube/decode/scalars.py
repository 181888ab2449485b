"""Reads a single value as the type that its field wants."""

import math
import re
from collections.abc import Sequence

from msgspec import inspect

from xds.kube.duration import DURATION_PATTERN
from xds.kube.route_policy import SIZE_PATTERN
from xds.kube.spelling import quoted, suggestion

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9]")


class Bare(str):
    """Unquoted text that looks like a number or a boolean.

    Its field decides which it is, so the zones 010, 1.10 and no stay as they were written.
    """

    __slots__ = ()


class Mismatch(Exception):
    """A value that its field does not allow. The message is the cause."""


def unquoted(text: str) -> str:
    ambiguous = text[0] in "0123456789+-." or text.lower() in _BOOLEANS
    return Bare(text) if ambiguous else text


def mismatch(wanted: str, value: object) -> Mismatch:
    """The error for a value of the wrong type. It omits the value, which may be a secret."""
    sorts = {dict: "a mapping", list: "a list", tuple: "a list", type(None): "nothing"}
    return Mismatch(f"expected {wanted}, got {sorts.get(type(value), 'a single value')}")


def read_scalar(value: object, wanted: inspect.Type) -> object:
    match wanted:
        case inspect.StrType():
            return _constrained(text_of(value), wanted)
        case inspect.BytesType():
            return text_of(value)
        case inspect.BoolType():
            return _boolean(value)
        case inspect.IntType():
            return _in_range(_integer(value), wanted)
        case inspect.FloatType():
            return _in_range(_number(value), wanted)
        case inspect.LiteralType():
            return _choice(value, wanted.values)
        case inspect.EnumType():
            return _choice(value, [member.value for member in wanted.cls])
    return guessed(value)


def guessed(value: object) -> object:
    """A value with its unquoted scalars typed as YAML would, for a field that takes anything."""
    if isinstance(value, dict):
        return {key: guessed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [guessed(item) for item in value]
    return _guess(value) if isinstance(value, Bare) else value


def _guess(value: Bare) -> object:
    if _INTEGER.fullmatch(value) and not _LEADING_ZERO.match(value):
        return int(value)
    return {"true": True, "false": False}.get(value, str(value))


def text_of(value: object, wanted: str = "text") -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float):
        raise mismatch(wanted, value)
    text = str(value)
    # JSON can spell half of a character, which nothing later could encode.
    if not text.isascii() and _SURROGATE.search(text):
        raise Mismatch("is not valid Unicode")
    return text


def _unquoted_text(value: object, wanted: str, valid: bool) -> None:
    if not valid:
        raise Mismatch(f"expected {wanted}, got {quoted(text_of(value))}")
    if type(value) is str:
        raise Mismatch(f"expected {wanted}, got the text {quoted(value)}; remove the quotes")


def _boolean(value: object) -> bool:
    text = text_of(value, "true or false").lower()
    _unquoted_text(value, "true or false", text in _BOOLEANS)
    return _BOOLEANS[text]


def _integer(value: object) -> int:
    text = text_of(value, "a whole number").removesuffix(".0")
    _unquoted_text(value, "a whole number", bool(_INTEGER.fullmatch(text)))
    if _LEADING_ZERO.match(text):
        raise Mismatch(f"{text} is octal to some tools and decimal to others; drop the leading 0")
    return int(text)


def _number(value: object) -> float:
    text = text_of(value, "a number")
    _unquoted_text(value, "a number", bool(_NUMBER.fullmatch(text)) and math.isfinite(float(text)))
    return float(text)


def _in_range(number: float, wanted: inspect.IntType | inspect.FloatType) -> float:
    for bound, broken, words in (
        (wanted.ge, wanted.ge is not None and number < wanted.ge, "at least"),
        (wanted.gt, wanted.gt is not None and number <= wanted.gt, "more than"),
        (wanted.le, wanted.le is not None and number > wanted.le, "at most"),
        (wanted.lt, wanted.lt is not None and number >= wanted.lt, "less than"),
    ):
        if broken:
            raise Mismatch(f"must be {words} {bound:.15g}, not {number:.15g}")
    return number


def _constrained(text: str, wanted: inspect.StrType) -> str:
    if wanted.min_length and len(text) < wanted.min_length:
        raise Mismatch(f"is shorter than {wanted.min_length} characters" if text else "is empty")
    if wanted.max_length is not None and len(text) > wanted.max_length:
        raise Mismatch(f"is longer than {wanted.max_length} characters")
    # Python's $ also matches before a final newline, which the API server's does not.
    if wanted.pattern and not re.fullmatch(wanted.pattern, text):
        if wanted.pattern == DURATION_PATTERN:
            raise Mismatch(f"{quoted(text)} is not a duration, such as 30s, 1500ms or 1h30m")
        if wanted.pattern == SIZE_PATTERN:
            raise Mismatch(f"{quoted(text)} is not a size, such as 512Ki, 4Mi or 1G")
        raise Mismatch(f"{quoted(text)} does not match {wanted.pattern}")
    return text


def _choice(value: object, allowed: Sequence[object]) -> object:
    by_text = {text_of(choice): choice for choice in allowed if choice is not None}
    text = text_of(value)
    if text not in by_text:
        raise Mismatch(f"{quoted(text)} is not allowed; {suggestion(text, by_text)}")
    return by_text[text]
