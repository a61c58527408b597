"""What a person can do to a job."""

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from memory.jobs.dispatch import enqueue
from memory.jobs.job import UNFINISHED, Job, Status


@transaction.atomic
def cancel(job: Job) -> bool:
    """Stop an unfinished job. Its worker finds out at its next write."""
    cancelled = job.change(Q(status__in=UNFINISHED), status=Status.CANCELLED, finished_at=timezone.now())
    if cancelled:
        job.note("cancelled")
    return cancelled


@transaction.atomic
def requeue(job: Job, *, event: str = "retried") -> bool:
    """Queue a waiting, failed or cancelled job again, with a fresh attempt cap."""
    requeued = job.change(
        Q(status__in=[Status.WAITING, Status.FAILED, Status.CANCELLED]),
        status=Status.QUEUED,
        losses=0,
        postponements=0,
        error="",
        due_at=None,
        published_at=timezone.now(),
        finished_at=None,
    )
    if requeued:
        job.note(event)
        enqueue(job)
    return requeued
