"""Does a job, from claim to outcome.

A worker calls `work` for each message. A one-shot command calls `wait_for` and `drain`, which do the job in the
command's own process when there is no worker to ask.
"""

import errno
import logging
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from django import db
from django.conf import settings
from django.utils.module_loading import import_string

from memory.database import OUTAGES, explain_failure
from memory.errors import CrewkeepError, NotFound, Unreachable
from memory.jobs.job import STALLED, Job, Status, has_workers, kept
from memory.jobs.lease import Lease, LeaseLost, claim, heartbeat, recover
from memory.jobs.locks import Busy
from memory.jobs.processes import stop_requested, stopping_on_sigterm
from memory.jobs.sweeper import republish
from memory.logs import current_job

logger = logging.getLogger(__name__)

J = TypeVar("J", bound=Job)

SHORTEST_PAUSE, LONGEST_PAUSE = 0.02, 0.1
PATIENCE_SECONDS = 10


def work(model: type[Job], pk: object) -> bool:
    """Return whether the job was there to be claimed. How it ended is on its row."""
    if stop_requested():
        return False
    job = model._base_manager.filter(pk=pk).first()
    lease = claim(job) if job else None
    if lease is None:
        return False
    work_claimed(lease)
    return True


def work_claimed(lease: Lease[Any]) -> None:
    """Do a job that has been claimed."""
    token = current_job.set(lease.job.log_name)
    try:
        # A performer that ended the job itself has given up the lease too.
        with heartbeat(lease), suppress(LeaseLost):
            _perform(lease)
    finally:
        current_job.reset(token)


def _perform(lease: Lease[Any]) -> None:
    """Call the job's performer, and turn the way in which it ends into the job's next status."""
    try:
        with _full_disk_as_outage():
            import_string(settings.JOB_PERFORMERS[lease.job._meta.label])(lease)
    except (LeaseLost, *OUTAGES):
        # After an outage the lease runs out, and the sweeper requeues the job.
        raise
    except KeyboardInterrupt:
        with suppress(LeaseLost):
            lease.hand_back()
        raise
    except Unreachable as error:
        # A command that works in the foreground has a person waiting, who would rather know at once.
        if has_workers():
            lease.try_later(str(error))
        else:
            lease.fail(str(error))
    except Busy:
        lease.hand_back(lease.job.wait_for_lock)
    except CrewkeepError as error:
        lease.fail(str(error))
    except Exception as error:
        # An exception's message may quote a user, so the log gets only its type and stack.
        logger.error("Unexpected %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        lease.fail(f"Unexpected {type(error).__name__}: {error}")
    else:
        lease.finish()


@contextmanager
def _full_disk_as_outage() -> Iterator[None]:
    """It is no fault of the job's, and there may be room again in a moment, or on another worker."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise Unreachable("The disk is full. Make room in CREWKEEP_HOME and in the temporary folder.") from error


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
    with stopping_on_sigterm():
        while refreshed(job).is_active:
            if stop_requested():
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
    """Sleep between two looks at a job. The pause grows with the wait, so a long job costs few queries."""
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
    with stopping_on_sigterm():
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
