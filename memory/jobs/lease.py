"""A worker's right to write for a job."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import transaction
from django.db.models import Expression, Q
from django.db.models.functions import Now
from django.utils import timezone

from memory.jobs.dispatch import enqueue
from memory.jobs.job import DUE, Job, Status
from memory.jobs.repeating import every

J = TypeVar("J", bound=Job)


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


def lease_end() -> Expression:
    return Now() + timedelta(seconds=settings.CREWKEEP_LEASE_SECONDS)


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
        if not self.job.row().filter(self.held).update(lease_expires_at=lease_end()):
            raise LeaseLost(self.job.log_name)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """A transaction that commits only under this lease. The renewal locks the row until it ends."""
        with transaction.atomic():
            self.renew()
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

    def release(self, event: str, detail: str = "", /, **fields: Any) -> None:
        with transaction.atomic():
            if not self.job.change(self.held, lease_expires_at=None, **fields):
                raise LeaseLost(self.job.log_name)
            self.job.note(event, detail)


def heartbeat(lease: Lease[Any]) -> AbstractContextManager[None]:
    """Renew the lease from another thread, so that a slow call is not taken for a dead worker."""

    def beat() -> None:
        # The performer finds out for itself, at its next write.
        with suppress(LeaseLost):
            lease.renew()

    return every(settings.CREWKEEP_LEASE_SECONDS / 4, beat, name="heartbeat")
