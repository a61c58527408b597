"""Beat: publishes what the schedule in the database says is due."""

import logging
import signal
import sys
from typing import Any

from celery.beat import Service
from celery.schedules import schedstate
from django.conf import settings
from django.db import close_old_connections, connection
from django_celery_beat.models import PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler, ModelEntry
from django_celery_beat.utils import NEVER_CHECK_TIMEOUT
from redis import RedisError

from memory.database import OUTAGES
from memory.errors import first_line
from memory.jobs.locks import servers_lock
from memory.jobs.processes import BEAT, announce, withdraw
from project.celery import app
from project.schedule.entries import next_times

logger = logging.getLogger(__name__)


class BeatEntry(ModelEntry):
    def __init__(self, model: PeriodicTask, app: Any = None) -> None:
        # The stock entry would run at its start time, whatever its crontab says.
        if model.crontab and model.start_time and not model.last_run_at:
            model.last_run_at = max(model.start_time, model.date_changed)
        super().__init__(model, app=app)

    def is_due(self) -> schedstate:
        try:
            return super().is_due()
        except OUTAGES:
            raise
        except Exception as error:
            report_skipped(self.model, error)
            return schedstate(is_due=False, next=NEVER_CHECK_TIMEOUT)


class Scheduler(DatabaseScheduler):
    """Whatever is wrong with one entry, the others still run."""

    Entry = BeatEntry

    def all_as_schedule(self) -> dict[str, ModelEntry]:
        entries = {}
        # The stock query hides entries that are hours away, so a night's job missed while the server was off never ran.
        for row in PeriodicTask.objects.filter(enabled=True):
            try:
                next_times(row, 1)
                entries[row.name] = self.Entry(row, app=self.app)
            except OUTAGES:
                raise
            except Exception as error:
                report_skipped(row, error)
        return entries

    def tick(self, *args: Any, **kwargs: Any) -> float:
        pause = min(self.max_interval, settings.CREWKEEP_LEASE_SECONDS / 4)
        try:
            # Announced from the loop itself, so that a beat which hangs counts as dead.
            announce(BEAT)
            close_old_connections()
            connection.ensure_connection()
            return min(super().tick(*args, **kwargs) or 0, pause)
        except (*OUTAGES, RedisError) as error:
            logger.warning("Beat is waiting for a server: %s", first_line(error))
            return pause


def report_skipped(row: PeriodicTask, error: Exception) -> None:
    # Its name may say something of a user, so the log has its number.
    logger.error("Beat skips the schedule number %s: %s.", row.pk, first_line(error))


def run_beat() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    logger.info("Beat ready.")
    try:
        with servers_lock():
            Service(app, scheduler_cls=Scheduler).start()
    finally:
        withdraw(BEAT)
