"""Dates and times as people type them. Only year-first forms are read, because 01/02/2024 has two meanings."""

import re
import unicodedata
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime

from django.utils import timezone
from django.utils.dateparse import parse_datetime

from memory.errors import InvalidInput

YEAR_FIRST = re.compile(r"^(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})日?")


def parse_time(text: str) -> datetime:
    """A date alone means its first moment. A time with no offset is in CREWKEEP_TIME_ZONE. The result is in UTC."""
    moment = _as_written(text)
    check_year(moment)
    # PostgreSQL refuses an offset of 16 hours or more.
    return (moment if timezone.is_aware(moment) else timezone.make_aware(moment)).astimezone(UTC)


def parse_day(text: str) -> date:
    return _as_written(text).date()


def check_year(moment: datetime) -> None:
    """In the first and the last year, a change of time zone can overflow, and a stored row be unreadable."""
    if not MINYEAR < moment.year < MAXYEAR:
        raise InvalidInput(f"The year must be from {MINYEAR + 1} to {MAXYEAR - 1}.")


def _as_written(text: str) -> datetime:
    plain = unicodedata.normalize("NFKC", text).strip().upper().replace("UTC", "Z")
    try:
        moment = parse_datetime(YEAR_FIRST.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", plain))
    except ValueError:
        moment = None
    if moment is None:
        raise InvalidInput(f"{text[:40]!r} is not an ISO 8601 date or time. Write 2024-03-31 or 2024-03-31T09:30:00Z.")
    return moment
