"""Questions to a running server, at its admin address."""

from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
from typer import BadParameter

from xds.cli.options import fail
from xds.cli.printing import text
from xds.sources.http import NoReply, get

T = TypeVar("T")

_TIMEOUT = 60  # seconds


class Unreachable(Exception):
    """No zonewise server gave an answer."""


class Refused(Exception):
    """The server found fault with the question."""


class _ErrorReply(msgspec.Struct):
    error: str


def http_address(typed: str, flag: str) -> str:
    """With a scheme, and without a slash at the end."""
    base = typed if "://" in typed else f"http://{typed}"
    try:
        if urlsplit(base).scheme not in ("http", "https") or not urlsplit(base).hostname:
            raise ValueError
    except ValueError:
        raise BadParameter(f"{typed!r} is not an HTTP address", param_hint=flag) from None
    return base.rstrip("/")


def ask(
    server: str, path: str, query: Mapping[str, object], shape: type[T], timeout: float = _TIMEOUT
) -> T:
    base = http_address(server, "--server")
    try:
        reply = get(base + path, {key: value for key, value in query.items() if value}, timeout)
        if reply.status == 200:
            return msgspec.json.decode(reply.body, type=shape)
        if not reply.is_json:
            cause = f"{base} answered {reply.status}; is it a ready zonewise's admin address?"
            raise Unreachable(cause)
        cause = msgspec.json.decode(reply.body, type=_ErrorReply).error
    except msgspec.DecodeError:
        raise Unreachable(f"{base} is not the admin address of a zonewise server") from None
    except NoReply as error:
        raise Unreachable(f"cannot reach {base}: {error}") from None
    raise (Unreachable if reply.status >= 500 else Refused)(cause)


def ask_or_fail(server: str, path: str, query: Mapping[str, object], shape: type[T]) -> T:
    """Ends the command with the cause if there is no answer."""
    try:
        return ask(server, path, query, shape)
    except (Refused, Unreachable) as error:
        fail(text(str(error)).plain)
