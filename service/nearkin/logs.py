"""The log: one line to a record, on standard error, whatever text the record holds."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from nearkin.settings import Settings

# Of the request being served. It follows the request into threads.
request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")


class _Lines(logging.Formatter):
    """A record's `extra={"fields": {...}}` become fields of its line."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = record.getMessage().strip()
        fields: dict[str, Any] = {"request_id": request_id.get().decode() or None}
        fields |= getattr(record, "fields", {})
        fields = {name: value for name, value in fields.items() if value is not None}
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            line: dict[str, Any] = {
                "time": time,
                "level": record.levelname.lower(),
                "logger": record.name,
            }
            line |= {"pid": record.process, "message": message, **fields}
            return json.dumps(line | {"exception": trace} if trace else line, default=str)
        words = [time, record.levelname, message, *(f"{n}={v}" for n, v in fields.items())]
        return "\n  ".join(map(_printable, [" ".join(words), *(trace or "").splitlines()]))


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def configure_logging() -> None:
    settings, handler = Settings.from_environment(), logging.StreamHandler()
    chosen = settings.log_format or ("text" if sys.stderr.isatty() else "json")
    handler.setFormatter(_Lines(as_json=chosen == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("nearkin").setLevel(settings.log_level.upper())
