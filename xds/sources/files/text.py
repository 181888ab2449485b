"""From the bytes of a file, as people save it, to the text of each document."""

import json
import re
from collections.abc import Iterator

from xds.sources.files.limits import MAX_FILE_BYTES, TOO_LARGE, PastLimit, Unreadable

# YAML forbids these markers inside any value, so documents can be cut apart without parsing.
_BOUNDARY = re.compile(r"\n(?=---(?:\s|\Z))|\n\.\.\.[ \t]*(?=\n|\Z)")
_DIRECTIVE = re.compile(r"^%YAML .*", re.MULTILINE)


def decode(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise PastLimit(TOO_LARGE)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(json.detect_encoding(data), "replace").count("\n")
        raise Unreadable(f"is not valid {error.encoding.upper()}; save it as UTF-8", line) from None
    # Files joined with cat have a byte order mark in the middle too.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def documents(text: str) -> Iterator[tuple[int, str]]:
    """Splits text into YAML documents, each with the number of lines before it."""
    text = _DIRECTIVE.sub("", text)
    start = line = 0
    for boundary in _BOUNDARY.finditer(text):
        yield line, text[start : boundary.start() + 1]
        line += text.count("\n", start, boundary.end())
        start = boundary.end()
    yield line, text[start:]
