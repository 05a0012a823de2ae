"""Requests' ids, and their lines in the log."""

import json
import logging
import secrets
from itertools import count

from nearkin.api.routing import Route
from nearkin.engine.grants import current_grant
from nearkin.engine.keys import hide_keys

logger = logging.getLogger("nearkin.requests")

SLOW_SECONDS = 1
# Twenty hex digits: a random start for each process, then counting.
_NUMBERS = count(secrets.randbits(47) << 32 | 1 << 79)


def new_request_id() -> bytes:
    return b"%x" % next(_NUMBERS)


def log_request(
    route: Route,
    method: str,
    path: bytes,
    client: tuple[str, int] | None,
    status: int,
    seconds: float,
    error_body: bytes = b"",
) -> None:
    """Logs a request, but no header, parameter, body or refusal: any might hold a key or data."""
    is_routine = route.is_routine and status < 400 and seconds <= SLOW_SECONDS
    level = logging.ERROR if status >= 500 else logging.DEBUG if is_routine else logging.INFO
    if not logger.isEnabledFor(level):
        return
    error = json.loads(error_body)["error"] if error_body[:1] == b"{" else {}
    fields = {
        "route": route.name,
        "status": status,
        "milliseconds": round(1000 * seconds, 2),
        "client": client and client[0],
        "key_id": current_grant.get().key_id,
        "code": error.get("code"),
        "cause": error.get("message") if status >= 500 else None,
    }
    shown = hide_keys(path[:300].decode("latin-1"))
    logger.log(level, "%s %s", method, shown, extra={"fields": fields})
