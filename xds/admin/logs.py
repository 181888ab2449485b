"""Log lines, as text or JSON. One record is one line, whatever its arguments hold."""

import json
import logging
import sys
from datetime import UTC, datetime
from enum import StrEnum
from traceback import format_exception

from xds.model.text import printable


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def configure_logs(format_: LogFormat, level: LogLevel) -> None:
    """Sends logs to standard error.

    Libraries stay at warning: below that some of them log what they send and receive.
    """
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(JsonFormatter() if format_ is LogFormat.JSON else TextFormatter())
    number = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(number, logging.WARNING), force=True)
    logging.getLogger("xds").setLevel(number)
    logging.captureWarnings(True)


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{_time(record)} {record.levelname} {printable(record.getMessage())}"
        # Only a traceback takes further lines. They are indented, so none passes for a record.
        more = _traceback(record).splitlines()
        return "\n    ".join([line, *map(printable, more)])


class JsonFormatter(logging.Formatter):
    """Writes a record as JSON, with any keys that it gives as `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if traceback := _traceback(record):
            entry["traceback"] = traceback
        return json.dumps(entry)


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _traceback(record: logging.LogRecord) -> str:
    error = record.exc_info[1] if record.exc_info else None
    return "".join(format_exception(error)) if error else ""
