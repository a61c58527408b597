"""Finds jobs whose worker or message was lost. It only requeues them, so a job has one way to start."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from memory.jobs.dispatch import has_backlog, has_workers, publish
from memory.jobs.job import DUE, STALLED, Job, Status, job_models

BATCH = 500


@dataclass(frozen=True)
class Sweep:
    stalled: int
    published: int


def sweep() -> Sweep:
    tables = [model._base_manager.all() for model in job_models()]
    return Sweep(stalled=sum(map(recover, tables)), published=sum(map(republish, tables)))


def recover(jobs: QuerySet[Job]) -> int:
    """Requeue or fail those of the jobs whose heartbeat stopped."""
    stalled = jobs.filter(STALLED)
    # Asking first spares SQLite a write lock in the usual case.
    if not stalled.exists():
        return 0
    with transaction.atomic():
        lost = list(stalled.select_for_update(skip_locked=True, no_key=True)[:BATCH])
        for job in lost:
            record_loss(job)
    return len(lost)


def record_loss(job: Job) -> None:
    losses = job.losses + 1
    if losses < settings.CREWKEEP_MAX_ATTEMPTS or not job.may_kill_workers:
        job.change(STALLED, status=Status.QUEUED, losses=losses, published_at=None, lease_expires_at=None)
        job.note("recovered", f"The worker of attempt {job.attempt} stopped answering.")
    else:
        error = (
            f"Its worker stopped {losses} times, so the job may be what kills it, for example by using up memory. "
            "Retry it once the cause is mended."
        )
        job.change(STALLED, status=Status.FAILED, losses=losses, error=error, finished_at=timezone.now())
        job.note("failed", error)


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
    for job in jobs.filter(DUE, unheard).order_by("created_at")[:BATCH]:
        job.published_at = None
        if not publish(job):
            break
        published += 1
    return published
