"""A worker's right to write for a job.

Claiming a job raises its attempt number, and every later write is conditional on that number. A heartbeat moves the
lease's end forward. If the heartbeat stops, `recover` takes the lease away and the job is queued again.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Expression, Q, QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from memory import storage
from memory.database import BATCH_SIZE
from memory.jobs.job import DUE, STALLED, Job, Status, enqueue
from memory.jobs.processes import every

J = TypeVar("J", bound=Job)

# The queries that `fence` guards. Savepoints and locks pass, since a job that is being stopped has to give them up.
USES_A_TABLE = re.compile(r"INSERT|UPDATE|DELETE|SELECT\b.*\bFROM\b", re.DOTALL)

# Jobs that started together beat together, and each beat opens a connection.
_beating = threading.BoundedSemaphore(8)


class LeaseLost(Exception):
    """The job was cancelled, deleted or given to another worker."""


def claim(job: J) -> "Lease[J] | None":
    """Take the job, if it is due and nobody else has."""
    with transaction.atomic():
        # Matching on the attempt makes two racing workers update one row between them.
        taken = job.change(
            DUE & Q(attempt=job.attempt),
            status=Status.RUNNING,
            attempt=job.attempt + 1,
            started_at=job.started_at or timezone.now(),
        )
        if not taken:
            return None
        lease = Lease(job, job.attempt)
        lease.renew()
        job.note("started")
    return lease


@dataclass(frozen=True)
class Lease(Generic[J]):
    job: J
    attempt: int

    @property
    def held(self) -> Q:
        return Q(status=Status.RUNNING, attempt=self.attempt)

    def check(self) -> None:
        if not self.job.row().filter(self.held).exists():
            raise LeaseLost(self.job.log_name)

    def renew(self) -> None:
        if not self.job.row().filter(self.held).update(lease_expires_at=_lease_end()):
            raise LeaseLost(self.job.log_name)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """A transaction that commits only under this lease. The renewal locks the row until it ends."""
        with transaction.atomic():
            self.renew()
            yield

    @contextmanager
    def fence(self) -> Iterator[None]:
        """For code that knows nothing of its lease: check it before each query and each use of storage.

        Such code must be safe to stop anywhere, as it must be for a kill.
        """
        checking = False

        def check() -> None:
            nonlocal checking
            checking = True
            try:
                self.check()
            finally:
                checking = False

        def check_and_execute(execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
            if not checking and USES_A_TABLE.match(sql):
                check()
            return execute(sql, *arguments)

        with connection.execute_wrapper(check_and_execute), storage.before_each_use(check):
            yield

    def finish(self, **fields: Any) -> None:
        self.release("succeeded", status=Status.SUCCEEDED, finished_at=timezone.now(), **fields)

    def fail(self, error: str, **fields: Any) -> None:
        error = self.job.masked(error)
        self.release("failed", error, status=Status.FAILED, finished_at=timezone.now(), error=error, **fields)

    def pause(self, **fields: Any) -> None:
        """Free the worker until a person requeues the job."""
        self.release("paused", status=Status.WAITING, **fields)

    def hand_back(self, delay: float = 0, reason: str = "", **fields: Any) -> None:
        """Requeue the job, to start again after the delay. It does not count against the attempt cap."""
        due_at = timezone.now() + timedelta(seconds=delay) if delay else None
        self.release("handed_back", reason, status=Status.QUEUED, due_at=due_at, published_at=None, **fields)
        enqueue(self.job)

    def try_later(self, reason: str, *, at_least: float = 0) -> None:
        """A server that the job needs is down. Requeue it after the next of its waits, or fail it after the last."""
        job = self.job
        if job.postponements >= len(job.waits):
            self.fail(reason)
            return
        delay = max(job.waits[job.postponements], at_least)
        self.hand_back(delay, reason, postponements=job.postponements + 1, **job.while_waiting(reason))

    def lose(self, cause: str) -> None:
        """The job's own process has died. That counts against the attempt cap, as the death of its worker does."""
        self.count_loss(cause, error=f"{cause} The job has been stopped {self.job.losses + 1} times.")
        if self.job.status == Status.QUEUED:
            enqueue(self.job)

    def count_loss(self, cause: str, *, error: str) -> None:
        """Set the job back to queued, or fail it with the error if this loss reaches the attempt cap."""
        losses = self.job.losses + 1
        if self.job.may_kill_workers and losses >= settings.CREWKEEP_MAX_ATTEMPTS:
            self.fail(f"{error} Retry it once the cause is mended.", losses=losses)
        else:
            self.release("recovered", cause, status=Status.QUEUED, losses=losses, published_at=None)

    def release(self, event: str, detail: str = "", /, **fields: Any) -> None:
        with transaction.atomic():
            if not self.job.change(self.held, lease_expires_at=None, **fields):
                raise LeaseLost(self.job.log_name)
            self.job.note(event, detail)


@contextmanager
def heartbeat(lease: Lease[Any]) -> Iterator[None]:
    """Renew the lease from another thread, so that a slow call is not taken for a dead worker.

    It goes on after a cancel, until the performer has found out, so that others can tell that the job is stopping.
    """
    row = lease.job.row().filter(attempt=lease.attempt, lease_expires_at__isnull=False)

    def beat() -> None:
        with _beating:
            row.update(lease_expires_at=_lease_end())
            connection.close()

    with every(settings.CREWKEEP_LEASE_SECONDS / 4, beat, name="heartbeat"):
        yield
    if lease.job.status in (Status.RUNNING, Status.CANCELLED, Status.QUEUED):
        # The message of a retry may have come and gone while the job was stopping.
        row.exclude(status=Status.RUNNING).update(lease_expires_at=None, published_at=None)


def recover(jobs: QuerySet[Job]) -> int:
    """Requeue or fail those of the jobs whose heartbeat stopped. The caller publishes the requeued ones."""
    stalled = jobs.filter(STALLED)
    # Asking first spares SQLite a write lock in the usual case.
    if not stalled.exists():
        return 0
    with transaction.atomic():
        lost = list(stalled.select_for_update(skip_locked=True, no_key=True)[:BATCH_SIZE])
        for job in lost:
            cause = f"The worker of attempt {job.attempt} stopped answering."
            error = (
                f"Its worker stopped {job.losses + 1} times, so the job may be what kills it, "
                "for example by using up memory."
            )
            Lease(job, job.attempt).count_loss(cause, error=error)
    return len(lost)


def _lease_end() -> Expression:
    return Now() + timedelta(seconds=settings.CREWKEEP_LEASE_SECONDS)
