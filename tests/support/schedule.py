"""Watches a running installation's schedule."""

import time

from project.schedule.routines import LONG_ROUTINES
from tests.support.processes import wait_until

FALL_BEHIND = """
from datetime import timedelta
from django.utils import timezone
from django_celery_beat.models import PeriodicTask, PeriodicTasks
PeriodicTask.objects.update(enabled=True, last_run_at=timezone.now() - timedelta(days=8))
PeriodicTasks.update_changed()
"""


def fall_behind(crewkeep):
    """Make every job due, as after the server was off for a week."""
    crewkeep.python(FALL_BEHIND)


def assert_scheduled_jobs_fire(crewkeep):
    scheduled = [routine.name for routine in LONG_ROUTINES if routine.when]

    def ended():
        time.sleep(2)
        records = [record for record in crewkeep.json("maintain") if record["job"] in scheduled]
        return all(record["finished_at"] for record in records) and records

    records = wait_until(ended, seconds=180, what="the scheduled jobs")

    assert [(record["job"], record["error"]) for record in records] == [(name, "") for name in scheduled]
    assert crewkeep.python("from project.models import HealthSample as H; print(H.objects.exists())") == "True"
