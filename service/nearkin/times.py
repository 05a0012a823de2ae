"""Spellings of times other than RFC 3339's, which is all that `_native.instant_key` reads."""

import re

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


def any_instant_key(text: str) -> bytes | None:
    """As `instant_key`, but a zone may be short, and what has no zone or no time is in UTC."""
    if not (parts := _ANY_TIME.fullmatch(text)):
        return None
    date, clock, seconds, hours, minutes = parts.groups()
    zone = f"{hours or '+00'}:{minutes or '00'}"
    return instant_key(f"{date}T{clock or '00:00'}{seconds or ':00'}{zone}")


def with_whole_zone(text: str) -> str:
    """Writes a time's zone as RFC 3339 does, so that filters compare it as an instant.

    The date and the time stay as they are, and so does any other text.
    """
    if instant_key(text) or not (parts := LOOSELY_ZONED_TIME.fullmatch(text)):
        return text
    whole = f"{parts[1]}{parts[2] or '+00'}:{parts[3] or '00'}"
    return whole if instant_key(whole) else text
