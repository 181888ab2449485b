"""Checks on text that Envoy would reject, and with it every other route of the Gateway."""

import re
from collections.abc import Collection
from functools import lru_cache

import re2

from xds.translate.conditions import InvalidField

MAX_PROGRAM_SIZE = 1000

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_HOSTNAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_TOKEN = re.compile(r"[-A-Za-z0-9!#$%&'*+.^_`|~]+")
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")
_PATH = re.compile(r"/([-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})*")


def choice(field: str, value: object, known: Collection[object]) -> None:
    if value not in known:
        raise InvalidField(field, f"{value!r} is not supported; use {', '.join(map(str, known))}")


def hostname(field: str, value: str, *, wildcard: bool = False) -> str:
    name = value.removeprefix("*.") if wildcard else value
    if len(value) > 253 or not _HOSTNAME.fullmatch(name):
        raise InvalidField(field, f"{value!r} is not a DNS name in lower case, with no port")
    return value


def token(field: str, value: str) -> str:
    if not _TOKEN.fullmatch(value):
        raise InvalidField(field, f"{value!r} is not a valid name in HTTP")
    return value


def plain_text(field: str, value: str) -> str:
    if found := _CONTROL.search(value):
        raise InvalidField(field, f"must not hold the character {found[0]!r}")
    return value


def path(field: str, value: str) -> str:
    if not _PATH.fullmatch(value):
        raise InvalidField(
            field, f"{value!r} is not an absolute, percent-encoded path with no query"
        )
    return value


def regex(field: str, value: str) -> str:
    if not plain_text(field, value):
        raise InvalidField(field, "the regular expression is empty")
    try:
        size = program_size(value)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise InvalidField(field, f"not an RE2 regular expression: {cause!r}") from None
    if size > MAX_PROGRAM_SIZE:
        message = f"the regular expression has {size} RE2 instructions, over {MAX_PROGRAM_SIZE}"
        raise InvalidField(field, message)
    return value


@lru_cache(maxsize=1 << 12)
def program_size(pattern: str) -> int:
    """RE2's measure of what an expression costs, which Envoy puts a limit on."""
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 1 << 20  # so that a huge one is refused quickly
    return int(re2.compile(pattern, options).programsize)
