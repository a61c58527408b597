"""When an entry of django-celery-beat's schedule will run, or why it cannot.

The admin checks an entry before it is saved, but a row from an earlier release or from SQL may be unusable.
"""

import json
from collections.abc import Iterator
from datetime import datetime, time, timedelta
from itertools import count, islice, product

from celery.schedules import ParseException
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext
from django_celery_beat.models import CrontabSchedule, IntervalSchedule, PeriodicTask

from memory.errors import CrewkeepError, InvalidInput
from pipelines.runs.crews import SCHEDULED_TASK, arguments_of
from pipelines.runs.schedules import check_arguments
from project.schedule.routines import ROUTINES

# Dates fall on the same weekdays again after 28 years, so a day that has not come by then never will.
DAYS_SEARCHED = 28 * 366
SHORTEST_INTERVAL = timedelta(seconds=1)
LONGEST_INTERVAL = timedelta(days=3660)


def next_times(entry: PeriodicTask, most: int = 3) -> list[datetime]:
    """Raises InvalidInput for a time that beat cannot keep. The list is empty once the entry has had its last run."""
    try:
        times = list(islice(_times(entry), 1 if entry.one_off else most))
    except (ParseException, ValueError, OverflowError, ValidationError) as error:
        raise InvalidInput(f"The time cannot be read: {error}") from None
    return [moment for moment in times if not entry.expires or moment < entry.expires]


def problem_of(entry: PeriodicTask) -> str | None:
    try:
        next_times(entry, 1)
        if entry.task == SCHEDULED_TASK:
            check_arguments(arguments_of(entry))
    except CrewkeepError as error:
        return str(error)
    return None if has_usable_headers(entry) else "Its headers cannot be read. Open it and save it."


def has_usable_headers(entry: PeriodicTask) -> bool:
    try:
        return isinstance(json.loads(entry.headers or "{}"), dict)
    except (ValueError, RecursionError):
        return False


def title_of(entry: PeriodicTask) -> str:
    """A default is stored under its English title, and translated until the operator renames it."""
    title = next((routine.title for routine in ROUTINES if routine.task == entry.task), None)
    return gettext(entry.name) if gettext(entry.name) == title else entry.name


def _times(entry: PeriodicTask) -> Iterator[datetime]:
    start = max(filter(None, [timezone.now(), entry.start_time]))
    if entry.crontab:
        return _by_crontab(entry.crontab, after=start)
    if entry.interval:
        step = _step(entry.interval)
        # Beat counts from the last run, or else from the start time, or else from the last edit.
        if entry.start_time and not entry.last_run_at:
            first = start
        else:
            counted_from = entry.last_run_at or entry.date_changed or start
            first = max(start, counted_from + step)
        return (first + number * step for number in count())
    if entry.clocked:
        return iter([entry.clocked.clocked_time] if entry.clocked.clocked_time > start else [])
    if entry.solar:
        return iter([])
    raise InvalidInput("It has no time.")


def _step(interval: IntervalSchedule) -> timedelta:
    step = interval.every * timedelta(**{interval.period: 1}).total_seconds()
    if not SHORTEST_INTERVAL.total_seconds() <= step <= LONGEST_INTERVAL.total_seconds():
        raise InvalidInput("An interval must be from one second to ten years.")
    return timedelta(seconds=step)


def _by_crontab(row: CrontabSchedule, *, after: datetime) -> Iterator[datetime]:
    crontab, today = row.schedule, after.astimezone(row.timezone).date()
    found = False
    for day in (today + timedelta(days=number) for number in range(DAYS_SEARCHED)):
        # Unlike cron, Celery needs both the day of the month and the weekday to match.
        is_its_date = day.month in crontab.month_of_year and day.day in crontab.day_of_month
        if is_its_date and day.isoweekday() % 7 in crontab.day_of_week:
            found = True
            times = (time(hour, minute) for hour, minute in product(sorted(crontab.hour), sorted(crontab.minute)))
            moments = (datetime.combine(day, each, row.timezone) for each in times)
            yield from (moment for moment in moments if moment > after)
    if not found:
        raise InvalidInput("That day never comes.")
