"""Log lines on standard error, as text or JSON. Fields given as `extra` appear in both."""

import json
import logging
from datetime import UTC, datetime

_STANDARD_FIELDS = frozenset(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _extra(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(
            f" {name}={json.dumps(value, default=str)}" for name, value in _extra(record).items()
        )
        # Messages quote the cluster's text, which must not forge a line or steer a terminal.
        if not (message := record.message).isprintable():
            message = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
        return f"{_time(record)} {record.levelname:<7} {message}{fields}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line | _extra(record) | line, default=str)


def configure(format: str, level: str) -> None:
    """`format` is text or json. `level` applies to Loadline; libraries log warnings and worse."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if format == "json" else _Text())
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.getLogger("scheduler").setLevel(threshold)
    logging.captureWarnings(True)
