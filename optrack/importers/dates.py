"""Dates as CI writes them. One without a zone is taken as UTC."""

import re
from datetime import datetime, timezone

_DATE = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)(?:[T _-]?(\d\d):?(\d\d)(?::?(\d\d)(?:[.,](\d{1,9}))?)?)? ?(?:Z|UTC|([-+]\d\d):?(\d\d))?",
    re.ASCII,
)


def parse_date(text: str) -> datetime | None:
    """None for what is no date, such as the year 1 that unittest-xml-reporting writes for an unknown time."""
    match = _DATE.fullmatch(text.strip())
    if not match or not "1970" < match[1] < "3000":
        return None
    year, month, day, hour, minute, second, fraction, zone_hours, zone_minutes = match.groups("00")
    zone = f"{zone_hours}:{zone_minutes}" if match[8] else "+00:00"
    try:
        date = datetime.fromisoformat(f"{year}-{month}-{day}T{hour}:{minute}:{second}.{fraction:0<6.6}{zone}")
    except ValueError:
        return None
    return date.astimezone(timezone.utc)
