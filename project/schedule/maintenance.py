"""Maintenance runs. A long scheduled job runs under a lease, one at a time, and leaves a record."""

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


def start_maintenance(name: str) -> MaintenanceRun:
    try:
        with transaction.atomic():
            run = MaintenanceRun.objects.create(name=find_routine(name).name)
            # The insert succeeds only once a cancel of the last run has committed, so this check cannot miss that.
            if MaintenanceRun.objects.filter(STOPPING, name=name).exists():
                raise Conflict(f"The job {name} was cancelled, and is still stopping. Try again in a moment.")
    except IntegrityError:
        raise Conflict(f"The job {name} is already queued or running.") from None
    enqueue(run)
    return run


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


def prune() -> dict[str, int]:
    """The daily pruning: of this package's own records, and then of everything that `archive` prunes."""
    cutoff = timezone.now() - timedelta(days=settings.CREWKEEP_HEALTH_RETENTION_DAYS)
    # A job's last record says when it is next due, however old it is.
    last_runs = [last_maintenance(routine.name) for routine in LONG_ROUTINES]
    latest = [run.pk for run in last_runs if run]
    return {
        "health_samples": HealthSample.objects.filter(created_at__lt=cutoff).delete()[0],
        "maintenance_runs": MaintenanceRun.objects.filter(finished_at__lt=cutoff).exclude(pk__in=latest).delete()[0],
        **asdict(pruning.prune()),
    }
