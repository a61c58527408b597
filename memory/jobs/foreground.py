"""Jobs as a one-shot command sees them: it does them itself, or waits for a worker."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from django import db
from django.conf import settings

from memory.database import explain_failure
from memory.errors import CrewkeepError, NotFound
from memory.jobs import shutdown
from memory.jobs.dispatch import has_workers, kept
from memory.jobs.job import STALLED, Job, Status
from memory.jobs.sweeper import recover, republish
from memory.jobs.worker import work

logger = logging.getLogger(__name__)

J = TypeVar("J", bound=Job)

SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 0.1
PATIENCE_SECONDS = 10


def wait_for(job: J, *, here: bool = False) -> J:
    """Return the job once it has ended or waits for a person. With no worker to ask, or `here`, work it here."""
    here = here or not has_workers()
    started = time.monotonic()
    warn_at: float | None = started + PATIENCE_SECONDS
    if here and job.row().filter(status=Status.RUNNING).exclude(STALLED).exists():
        logger.warning(
            "Another process has %s. If that one has died, it goes on here within %.0f s.",
            job.log_name,
            settings.CREWKEEP_LEASE_SECONDS,
        )
    with shutdown.on_sigterm():
        while refreshed(job).is_active:
            if shutdown.requested():
                raise CrewkeepError(
                    f"Stopped before {job.log_name} ended. Its progress is kept, and a server resumes it."
                )
            recover(job.row())
            if here and work(type(job), job.pk):
                continue
            republish(job.row())
            if warn_at and time.monotonic() > warn_at and job.status == Status.QUEUED and not job.attempt:
                logger.warning("No worker has taken %s yet. Is `crewkeep worker` running?", job.log_name)
                warn_at = None
            pause(started)
    return job


def pause(started: float) -> None:
    """Between two looks at a job. A quick one is seen to end soon, and a long one costs few queries."""
    time.sleep(min(max((time.monotonic() - started) / 20, SHORTEST_PAUSE), LONGEST_PAUSE))


def refreshed(job: J) -> J:
    try:
        job.refresh_from_db()
    except job.DoesNotExist:
        raise NotFound(f"The {job.log_name} was deleted before it ended.") from None
    return job


def drain() -> list[Job]:
    """Do the jobs that this process queued for itself, and any that those queue. Return the ones that failed."""
    failed: list[Job] = []
    with shutdown.on_sigterm():
        while kept:
            job = kept.popleft()
            if work(type(job), job.pk):
                failed += job.row().filter(status=Status.FAILED)
    return failed


def do_later_jobs(warn: Callable[[str], object]) -> None:
    """Drain after the caller's own work is done, so a failure is a warning and does not change its result."""
    try:
        for job in drain():
            warn(f"A later job, {job.log_name}, failed: {job.error}")
    except db.Error as error:
        warn(f"A later job is left for a server. {explain_failure(error)}")
