"""Puts each default in django-celery-beat's schedule, once. From then on the entry is the operator's."""

from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import translation
from django_celery_beat.models import CrontabSchedule, IntervalSchedule, PeriodicTask

from memory.database import pending_migrations
from memory.jobs import Queue
from project.models import InstalledRoutine
from project.schedule.routines import ROUTINES

CRONTAB_FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
CRONTAB_EXPIRY_SECONDS = 12 * 3600


def install_after_migrate(*, plan: Any = None, **kwargs: Any) -> None:
    # A partial migration may not have made the tables. A flush, which has no plan, is meant to leave them empty.
    if plan is not None and not pending_migrations():
        install_defaults()


@transaction.atomic
@translation.override(None)
def install_defaults() -> None:
    for routine in ROUTINES:
        if routine.when and InstalledRoutine.objects.get_or_create(name=routine.name)[1]:
            entry = {"task": routine.task, "queue": Queue.MAINTENANCE, **timing(routine.when)}
            PeriodicTask.objects.get_or_create(name=str(routine.title), defaults=entry)


def timing(when: int | str) -> dict[str, Any]:
    """The schedule's row, and how soon an untaken tick is stale."""
    if isinstance(when, int):
        interval = first_or_new(IntervalSchedule, every=when, period=IntervalSchedule.SECONDS)
        return {"interval": interval, "expire_seconds": when}
    fields = dict(zip(CRONTAB_FIELDS, when.split(), strict=True))
    crontab = first_or_new(CrontabSchedule, timezone=settings.TIME_ZONE, **fields)
    return {"crontab": crontab, "expire_seconds": CRONTAB_EXPIRY_SECONDS}


def first_or_new(model: Any, **fields: Any) -> Any:
    # The admin allows equal rows, on which get_or_create fails.
    return model.objects.filter(**fields).first() or model.objects.create(**fields)
