"""Spellings of times other than RFC 3339's, which is all that `_native.instant_key` reads."""

import re
from datetime import UTC, datetime, timedelta

from nearkin._native import instant_key

# A time whose zone may be short of RFC 3339's: Postgres's +00, strftime's +0900, BigQuery's UTC.
LOOSELY_ZONED_TIME = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)"
    r" ?(?:Z|UTC|([-+][0-9]{2})(?::?([0-9]{2}))?)"
)
# A date, perhaps with a time, and then perhaps with a zone.
_ANY_TIME = re.compile(
    r"\s*+(\d{4}-\d\d-\d\d)(?:[Tt ](\d\d:\d\d)(?:(:\d\d(?:\.\d++)?)"
    r"(?: ?(?:[Zz]|UTC|([-+]\d\d)(?::?(\d\d))?))?)?)?",
    re.ASCII,
)
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_EARLIEST, _LATEST = (
    (end.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND for end in (datetime.min, datetime.max)
)


def any_instant_key(text: str) -> bytes | None:
    """As `instant_key`, but a zone may be short, and what has no zone or no time is in UTC."""
    return instant_key(whole) if (whole := _spelt_out(text)) else None


def microseconds_of(text: str) -> int | None:
    """The microseconds since 1970 of a time in any of those spellings."""
    try:
        return (datetime.fromisoformat(_spelt_out(text) or "") - _EPOCH) // _MICROSECOND
    except ValueError:
        return None


def instant_key_at(microseconds: int) -> bytes:
    """The key of the nearest time between the years 1 and 9999."""
    time = _EPOCH + min(max(microseconds, _EARLIEST), _LATEST) * _MICROSECOND
    key = instant_key(time.isoformat())
    assert key
    return key


def _spelt_out(text: str) -> str | None:
    if not (parts := _ANY_TIME.fullmatch(text)):
        return None
    date, clock, seconds, hours, minutes = parts.groups()
    zone = f"{hours or '+00'}:{minutes or '00'}"
    return f"{date}T{clock or '00:00'}{seconds or ':00'}{zone}"


def with_whole_zone(text: str) -> str:
    """Writes a time's zone as RFC 3339 does, so that filters compare it as an instant.

    The date and the time stay as they are, and so does any other text.
    """
    if instant_key(text) or not (parts := LOOSELY_ZONED_TIME.fullmatch(text)):
        return text
    whole = f"{parts[1]}{parts[2] or '+00'}:{parts[3] or '00'}"
    return whole if instant_key(whole) else text
