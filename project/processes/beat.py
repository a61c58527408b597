"""Beat: publishes what the schedule in the database says is due."""

import logging
import signal
import sys
from typing import Any

from celery.beat import Service
from django.conf import settings
from django.db import close_old_connections, connection
from django.db.models import QuerySet
from django_celery_beat.models import PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler
from redis import RedisError

from memory.database import OUTAGES
from memory.errors import first_line
from memory.jobs import presence
from project.celery import app

logger = logging.getLogger(__name__)


class Scheduler(DatabaseScheduler):
    def enabled_models_qs(self) -> QuerySet[PeriodicTask]:
        # The stock query hides entries that are hours away, so a night's job missed while the server was off never ran.
        return PeriodicTask.objects.enabled()

    def tick(self, *args: Any, **kwargs: Any) -> float:
        pause = min(self.max_interval, settings.CREWKEEP_LEASE_SECONDS / 4)
        try:
            # Announced from the loop itself, so that a beat which hangs counts as dead.
            presence.announce(presence.BEAT)
            close_old_connections()
            connection.ensure_connection()
            return min(super().tick(*args, **kwargs) or 0, pause)
        except (*OUTAGES, RedisError) as error:
            logger.warning("Beat is waiting for a server: %s", first_line(error))
            return pause


def run_beat() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    logger.info("Beat ready.")
    try:
        Service(app, scheduler_cls=Scheduler).start()
    finally:
        presence.withdraw(presence.BEAT)
