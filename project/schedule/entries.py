"""The entries of django-celery-beat's schedule, which rows from an earlier release or from SQL may make unusable."""

import json

from django.utils.translation import gettext
from django_celery_beat.models import PeriodicTask

from memory.errors import CrewkeepError
from pipelines.runs.crews import SCHEDULED_TASK, arguments_of
from pipelines.runs.schedules import check_arguments
from project.schedule.routines import ROUTINES
from project.schedule.times import next_times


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
