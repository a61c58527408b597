"""The scheduled jobs and their default times.

Each default is put in django-celery-beat's schedule once, after a migration. From then on the entry is the operator's.
"""

from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import translation
from django.utils.module_loading import import_string
from django.utils.translation import gettext_lazy as _
from django_celery_beat.models import CrontabSchedule, IntervalSchedule, PeriodicTask
from django_stubs_ext import StrOrPromise

from memory.database import pending_migrations
from memory.errors import NotFound
from memory.jobs.job import Queue
from project.models import InstalledRoutine

CRONTAB_FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
CRONTAB_EXPIRY_SECONDS = 12 * 3600


@dataclass(frozen=True)
class Routine:
    name: str
    title: StrOrPromise
    # A dotted path, so that listing the jobs imports none of them.
    function: str
    # Seconds between runs, or a crontab line in CREWKEEP_TIME_ZONE. With neither, it runs on request only.
    when: int | str | None
    # A long job is done in the background queue, as a maintenance run. Short ones then never wait behind it.
    long: bool = False

    @property
    def task(self) -> str:
        return f"crewkeep.{self.name}"

    def call(self) -> Any:
        return import_string(self.function)()


ROUTINES = (
    Routine("flush_logs", _("Flush chat logs"), "memory.chats.log.flush", 2),
    Routine("sweep", _("Sweep lost work"), "memory.jobs.sweeper.sweep", 5),
    Routine("deliver_reminders", _("Deliver reminders"), "pipelines.reminders.delivery.deliver_reminders", 15),
    Routine("announce_versions", _("Announce new versions"), "memory.knowledge.announcements.announce_versions", 60),
    Routine("check_health", _("Check health"), "project.health.alerts.scheduled_round", 60),
    Routine("reread", _("Read old documents again"), "memory.knowledge.maintenance.reread_old_documents", 60),
    Routine(
        "summarise", _("Summarise idle conversations"), "pipelines.learning.summaries.summarise_idle", 300, long=True
    ),
    Routine("archive", _("Archive"), "archive.archiving.archive", 1800, long=True),
    Routine("check_index", _("Check the index"), "memory.knowledge.maintenance.check_index", 3600, long=True),
    Routine("embed_memories", _("Embed memories"), "memory.recall.embeddings.index_missing", 3600, long=True),
    Routine("prune", _("Prune"), "project.schedule.maintenance.prune", "40 2 * * *", long=True),
    Routine("backup", _("Back up"), "archive.backups.store.backup", "10 3 * * *", long=True),
    Routine("distill", _("Distill memories"), "pipelines.learning.distillation.distill_all", "10 4 * * 0", long=True),
    Routine("verify_archive", _("Verify the archive"), "archive.cold.reconciliation.require_sound", None, long=True),
)
LONG_ROUTINES = tuple(routine for routine in ROUTINES if routine.long)


def find_routine(name: str) -> Routine:
    for routine in ROUTINES:
        if routine.name == name:
            return routine
    raise NotFound(f"There is no scheduled job {name!r}. The jobs are {', '.join(each.name for each in ROUTINES)}.")


def install_after_migrate(*, plan: Any = None, **kwargs: Any) -> None:
    # A partial migration may not have made the tables. A flush, which has no plan, is meant to leave them empty.
    if plan is not None and not pending_migrations():
        install_defaults()


@transaction.atomic
@translation.override(None)
def install_defaults() -> None:
    for routine in ROUTINES:
        if routine.when is None:
            continue
        _installed, is_new = InstalledRoutine.objects.get_or_create(name=routine.name)
        if is_new:
            entry = {"task": routine.task, "queue": Queue.MAINTENANCE, **_timing(routine.when)}
            PeriodicTask.objects.get_or_create(name=str(routine.title), defaults=entry)


def _timing(when: int | str) -> dict[str, Any]:
    """The fields of an entry that say when it runs, and after how long a turn that no worker took is dropped."""
    if isinstance(when, int):
        interval = first_or_new(IntervalSchedule, every=when, period=IntervalSchedule.SECONDS)
        return {"interval": interval, "expire_seconds": when}
    fields = dict(zip(CRONTAB_FIELDS, when.split(), strict=True))
    crontab = first_or_new(CrontabSchedule, timezone=settings.TIME_ZONE, **fields)
    return {"crontab": crontab, "expire_seconds": CRONTAB_EXPIRY_SECONDS}


def first_or_new(model: Any, **fields: Any) -> Any:
    # The admin allows equal rows, on which get_or_create fails.
    return model.objects.filter(**fields).first() or model.objects.create(**fields)
