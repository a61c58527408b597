"""A worker's right to write for a job."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Expression, Q
from django.db.models.functions import Now
from django.utils import timezone

from memory.database import OUTAGES
from memory.jobs.dispatch import enqueue
from memory.jobs.job import DUE, Job, Status
from memory.text import storable

logger = logging.getLogger(__name__)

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
        error = storable(error)
        self.release("failed", error, status=Status.FAILED, finished_at=timezone.now(), error=error, **fields)

    def pause(self, **fields: Any) -> None:
        """Free the worker until a person requeues the job."""
        self.release("paused", status=Status.WAITING, **fields)

    def hand_back(self, delay: float = 0) -> None:
        """Requeue the job, to start again after the delay. It does not count against the attempt cap."""
        due_at = timezone.now() + timedelta(seconds=delay) if delay else None
        self.release("handed_back", status=Status.QUEUED, due_at=due_at, published_at=None)
        enqueue(self.job)

    def release(self, event: str, detail: str = "", /, **fields: Any) -> None:
        with transaction.atomic():
            if not self.job.change(self.held, lease_expires_at=None, **fields):
                raise LeaseLost(self.job.log_name)
            self.job.note(event, detail)


@contextmanager
def heartbeat(lease: Lease[Any]) -> Iterator[None]:
    """Renew the lease from another thread, so that a slow call is not taken for a dead worker."""
    done = threading.Event()

    def beat() -> None:
        while not done.wait(settings.CREWKEEP_LEASE_SECONDS / 4):
            try:
                lease.renew()
            except LeaseLost:
                return
            except OUTAGES:
                logger.warning("The heartbeat of %s cannot reach the database", lease.job.log_name)
            finally:
                connection.close()

    threading.Thread(target=beat, name="heartbeat", daemon=True).start()
    try:
        yield
    finally:
        done.set()
