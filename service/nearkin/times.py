"""RFC 3339 times with a zone, which filters compare as instants, by `_native.instant_key`."""

import re

from nearkin._native import instant_key

# The RFC also allows a space between the date and the time, and lower case.
ZONED_TIME = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)[Tt ]([01]\d|2[0-3]):([0-5]\d):([0-5]\d|60)(?:\.(\d++))?"
    r"(?:[Zz]|([+-])([01]\d|2[0-3]):([0-5]\d))",
    re.ASCII,
)
# A time whose zone may be short of RFC 3339's: Postgres's +00, strftime's +0900, BigQuery's UTC.
LOOSELY_ZONED_TIME = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)"
    r" ?(?:Z|UTC|([-+][0-9]{2})(?::?([0-9]{2}))?)"
)


def with_whole_zone(text: str) -> str:
    """Writes a time's zone as RFC 3339 does, so that filters compare it as an instant.

    The date and the time stay as they are, and so does any other text.
    """
    if instant_key(text) or not (parts := LOOSELY_ZONED_TIME.fullmatch(text)):
        return text
    whole = f"{parts[1]}{parts[2] or '+00'}:{parts[3] or '00'}"
    return whole if instant_key(whole) else text
