"""Questions to a running server, at its admin address."""

from collections.abc import Mapping
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

import msgspec
from typer import BadParameter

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
    url = f"{base}{path}?{urlencode({k: v for k, v in query.items() if v}, doseq=True)}"
    try:
        try:
            with urlopen(url, timeout=timeout) as response:
                return msgspec.json.decode(response.read(), type=shape)
        except HTTPError as reply:
            if reply.headers.get_content_type() != "application/json":
                cause = f"{base} answered {reply.code}; is it a ready zonewise's admin address?"
                raise Unreachable(cause) from None
            cause = msgspec.json.decode(reply.read(), type=_ErrorReply).error
            raise (Unreachable if reply.code >= 500 else Refused)(cause) from None
    except (HTTPException, msgspec.DecodeError):
        raise Unreachable(f"{base} is not the admin address of a zonewise server") from None
    except (OSError, ValueError) as error:
        raise Unreachable(f"cannot reach {base}: {getattr(error, 'reason', error)}") from None
