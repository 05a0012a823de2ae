"""RFC 3339 times with a zone, which filters compare as instants."""

import re
from datetime import date

# The RFC also allows a space between the date and the time, and lower case.
ZONED_TIME = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)[Tt ]([01]\d|2[0-3]):([0-5]\d):([0-5]\d|60)(?:\.(\d++))?"
    r"(?:[Zz]|([+-])([01]\d|2[0-3]):([0-5]\d))",
    re.ASCII,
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
