"""RFC 3339 times with a zone, which filters compare as instants."""

import re
from datetime import date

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
_DAYS_IN_400_YEARS = 146_097


def instant_key(text: str) -> bytes | None:
    """Bytes that sort as the instants do, or None if the text is not a time with a zone.

    They are the minute in UTC, the second, and the digits of the fraction. Unlike a `datetime`,
    they hold a leap second, the year 0 and any precision.
    """
    if not (found := ZONED_TIME.fullmatch(text)):
        return None
    year, month, day, hour, minute, second, fraction, sign, zone_hours, zone_minutes = (
        found.groups()
    )
    cycles, year_in_cycle = divmod(int(year), 400)  # after which the calendar repeats
    try:
        days = date(400 + year_in_cycle, int(month), int(day)).toordinal()
    except ValueError:
        return None
    minutes = ((days + cycles * _DAYS_IN_400_YEARS) * 24 + int(hour)) * 60 + int(minute)
    if sign:
        offset = 60 * int(zone_hours) + int(zone_minutes)
        minutes -= offset if sign == "+" else -offset
    return (minutes << 8 | int(second)).to_bytes(6) + (fraction or "").rstrip("0").encode()


def with_whole_zone(text: str) -> str:
    """Writes a time's zone as RFC 3339 does, so that filters compare it as an instant.

    The date and the time stay as they are, and so does any other text.
    """
    if instant_key(text) or not (parts := LOOSELY_ZONED_TIME.fullmatch(text)):
        return text
    whole = f"{parts[1]}{parts[2] or '+00'}:{parts[3] or '00'}"
    return whole if instant_key(whole) else text
