"""The server's log, on standard error: a line of text or of JSON for each event."""

import json
import logging
import sys
from datetime import datetime, timezone

_log = logging.getLogger("envwire")


def configure(format: str = "text", level: int = logging.INFO) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if format == "json" else logging.Formatter("%(asctime)s envwire: %(message)s"))
    _log.addHandler(handler)
    _log.setLevel(level)


def note(event: str, message: str, **fields: object) -> None:
    _log.info("%s", message, extra={"fields": {"event": event, **fields}})


def warn(event: str, message: str, **fields: object) -> None:
    _log.warning("%s", message, extra={"fields": {"event": event, **fields}})


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, timezone.utc).isoformat(timespec="milliseconds")
        fields = getattr(record, "fields", {})
        return json.dumps({"time": time, "level": record.levelname.lower(), **fields, "message": record.getMessage()})
