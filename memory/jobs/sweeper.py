"""Finds jobs whose worker or message was lost. It only requeues them, so a job has one way to start."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db.models import Q, QuerySet
from django.utils import timezone

from memory.database import BATCH_SIZE
from memory.jobs.job import DUE, Job, has_backlog, has_workers, job_models, publish
from memory.jobs.lease import recover


@dataclass(frozen=True)
class Sweep:
    stalled: int
    published: int


def sweep() -> Sweep:
    tables = [model._base_manager.all() for model in job_models()]
    return Sweep(stalled=sum(map(recover, tables)), published=sum(map(republish, tables)))


def republish(jobs: QuerySet[Job]) -> int:
    """Publish those of the jobs that no worker was told of, and those whose message must have been lost."""
    if not has_workers():
        return 0
    unheard = Q(published_at=None)
    stale = Q(published_at__lt=timezone.now() - timedelta(seconds=settings.CREWKEEP_LEASE_SECONDS))
    # While messages wait for a worker, a job that has waited long is only part of a backlog.
    if not jobs.model.takes_turns and jobs.filter(DUE, stale).exists() and not has_backlog(jobs.model.queue):
        unheard |= stale
    published = 0
    for job in jobs.filter(DUE, unheard).order_by("created_at")[:BATCH_SIZE]:
        job.published_at = None
        if not publish(job):
            break
        published += 1
    return published
