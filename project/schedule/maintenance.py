"""The daily pruning: the archive package's, and then this package's own records."""

import json
from dataclasses import asdict
from datetime import timedelta

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from archive import pruning
from memory.errors import Conflict
from memory.jobs import wait_for
from memory.jobs.job import STOPPING, UNFINISHED, enqueue
from memory.jobs.lease import Lease
from memory.management.base import to_json
from project.models import HealthSample, MaintenanceRun
from project.schedule.routines import LONG_ROUTINES, find_routine

# MERGED project.schedule.maintenance: Long scheduled jobs run as MaintenanceRuns: under a lease, one at a time, and with a record.


def start_maintenance(name: str) -> MaintenanceRun:
    try:
        with transaction.atomic():
            maintenance_run = MaintenanceRun.objects.create(name=find_routine(name).name)
            # Asked after the insert, which succeeds only once the last one's cancel is there to be seen.
            if MaintenanceRun.objects.filter(STOPPING, name=name).exists():
                raise Conflict(f"The job {name} was cancelled, and is still stopping. Try again in a moment.")
    except IntegrityError:
        raise Conflict(f"The job {name} is already queued or running.") from None
    enqueue(maintenance_run)
    return maintenance_run


def run_maintenance(name: str) -> MaintenanceRun:
    """Do the job in this process. One that is queued, or whose process died, is taken over and not refused."""
    unfinished = MaintenanceRun.objects.filter(name=name, status__in=UNFINISHED).first()
    return wait_for(unfinished or start_maintenance(name), here=True)


def perform(lease: Lease[MaintenanceRun]) -> None:
    with lease.fence():
        report = find_routine(lease.job.name).call()
    lease.finish(report=json.loads(to_json(report)))


def last_maintenance(name: str) -> MaintenanceRun | None:
    return MaintenanceRun.objects.filter(name=name).order_by("-created_at").first()


# MERGED project.schedule.maintenance: The daily pruning: the archive package's, and then this package's own records.


def prune() -> dict[str, int]:
    cutoff = timezone.now() - timedelta(days=settings.CREWKEEP_HEALTH_RETENTION_DAYS)
    # A job's last record says when it is next due, however old it is.
    latest = [maintenance_run.pk for routine in LONG_ROUTINES if (maintenance_run := last_maintenance(routine.name))]
    return {
        "health_samples": HealthSample.objects.filter(created_at__lt=cutoff).delete()[0],
        "maintenance_runs": MaintenanceRun.objects.filter(finished_at__lt=cutoff).exclude(pk__in=latest).delete()[0],
        **asdict(pruning.prune()),
    }
