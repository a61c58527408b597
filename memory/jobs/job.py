"""The row that says that work is due, and the ways to queue, cancel and requeue it.

Queueing a job tells a worker its id once the transaction commits. A command that has no worker to tell keeps the job
in `kept`, and does it before it exits.
"""

import logging
import threading
from collections import deque
from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from typing import Any, ClassVar, Self

from celery import current_app
from celery.worker import state
from django.apps import apps
from django.conf import settings
from django.db import models, transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from kombu.exceptions import ChannelError, OperationalError
from redis import RedisError

from memory.text import storable

logger = logging.getLogger(__name__)

MINUTE, HOUR = 60, 3600
# How long an outgoing job waits after each failure, three days in all. One more failure ends it.
OUTGOING_WAITS = (
    *(5, 30, 2 * MINUTE, 10 * MINUTE, 30 * MINUTE),
    *(2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR),
)

# Set by `serve`, whose worker threads listen on the in-process broker.
embedded_workers = threading.Event()
# Wakes the lanes of `memory.jobs.turns`, if this process has any.
awake = threading.Event()
# With no worker to tell, a command keeps the jobs that it queued and does them itself.
kept: deque["Job"] = deque()


class Queue(StrEnum):
    """Each queue has its own workers, so slow work in one never delays another."""

    CREWS = "crews"
    BACKGROUND = "background"
    MAINTENANCE = "maintenance"


class Status(models.TextChoices):
    QUEUED = "queued", _("Queued")
    RUNNING = "running", _("Running")
    WAITING = "waiting", _("Waiting")
    SUCCEEDED = "succeeded", _("Succeeded")
    FAILED = "failed", _("Failed")
    CANCELLED = "cancelled", _("Cancelled")


ACTIVE = (Status.QUEUED, Status.RUNNING)
UNFINISHED = (*ACTIVE, Status.WAITING)

# Leases are timed by the database's clock, which is the only one that all machines share.
# A job that was cancelled and retried is not due until its last attempt has stopped.
DUE = (
    Q(status=Status.QUEUED)
    & (Q(due_at=None) | Q(due_at__lte=Now()))
    & (Q(lease_expires_at=None) | Q(lease_expires_at__lt=Now()))
)
STALLED = Q(status=Status.RUNNING, lease_expires_at__lt=Now())
# A worker keeps the lease of a cancelled job alive until it has left the step that it was in.
STOPPING = Q(status=Status.CANCELLED, lease_expires_at__gte=Now())


class Job(models.Model):
    """A row that says that work is due. The setting JOB_PERFORMERS names the function that does each kind."""

    Status = Status

    queue: ClassVar[Queue] = Queue.BACKGROUND
    # The seconds for which it waits each time that it finds a server down. After the last, it fails.
    waits: ClassVar[Sequence[float]] = (2, 4, 8, 16, 32)
    # The seconds for which it waits, however often, while other work holds a lock that it needs.
    wait_for_lock: ClassVar[float] = 10
    # Whether workers choose among these jobs by `memory.jobs.turns`, and not in the order of their messages.
    takes_turns: ClassVar[bool] = False
    # If true, it fails once it has lost CREWKEEP_MAX_ATTEMPTS workers. If false, it is requeued each time.
    may_kill_workers: ClassVar[bool] = True

    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.QUEUED, db_index=True)
    # The attempt number only ever grows, which is what shuts out an earlier worker.
    attempt = models.PositiveIntegerField(_("attempt"), default=0)
    losses = models.PositiveSmallIntegerField(_("workers lost"), default=0)
    postponements = models.PositiveSmallIntegerField(default=0, editable=False)
    error = models.TextField(_("error"), blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now, db_index=True)
    due_at = models.DateTimeField(_("due"), null=True, blank=True)
    published_at = models.DateTimeField(null=True, default=timezone.now, editable=False)
    started_at = models.DateTimeField(_("started"), null=True, blank=True)
    lease_expires_at = models.DateTimeField(null=True, editable=False)
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)

    class Meta:
        abstract = True

    @property
    def is_active(self) -> bool:
        """Whether it will move on without a person's help."""
        return self.status in ACTIVE

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def log_name(self) -> str:
        return f"{self._meta.model_name} {self.pk}"

    def row(self) -> models.QuerySet[Self]:
        return type(self)._base_manager.filter(pk=self.pk)

    def change(self, condition: Q, **fields: Any) -> bool:
        """Set plain values on the row and on this object, if the row still meets the condition."""
        if not self.row().filter(condition).update(**fields):
            return False
        for name, value in fields.items():
            setattr(self, name, value)
        return True

    def masked(self, error: str) -> str:
        """The text of an error, as it may be stored."""
        return storable(error)

    def while_waiting(self, reason: str) -> dict[str, Any]:
        """More fields to set when it is to be tried later."""
        return {}

    def note(self, event: str, detail: str = "") -> None:
        """Called at each change of status, in its transaction. The detail may quote a user, so it is not logged."""
        logger.info("%s %s", self.log_name, event)


class Outgoing(Job):
    """A job that sends something to another server, such as a webhook or a mail.

    It is worked in a lane of its own, so a server that hangs takes no place from any other kind of job.
    """

    queue = Queue.CREWS
    takes_turns = True
    may_kill_workers = False
    waits = OUTGOING_WAITS

    class Meta:
        abstract = True

    def while_waiting(self, reason: str) -> dict[str, Any]:
        # An attempt that came to its end shows that the job is not what kills workers.
        return {"error": self.masked(reason), "losses": 0}


def job_models() -> list[type[Job]]:
    return [model for model in apps.get_models() if issubclass(model, Job) and not model._meta.proxy]


def enqueue(job: Job) -> None:
    """Have a saved, queued job done once the current transaction commits."""
    if job.due_at and job.due_at > timezone.now():
        leave_for_server(job)
    elif has_workers():
        transaction.on_commit(partial(publish, job))
    else:
        kept.append(job)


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


def leave_for_server(job: Job) -> None:
    """Do not work this job here. The next sweep after it is due publishes it."""
    while job in kept:
        kept.remove(job)
    job.row().update(published_at=None)


def publish(job: Job) -> bool:
    if job.takes_turns:
        # The embedded broker is polled, and somebody is waiting for the first word.
        awake.set()
    try:
        current_app.send_task("crewkeep.work", args=[job._meta.label_lower, str(job.pk)], queue=str(job.queue))
    except (OperationalError, RedisError):
        logger.warning("Redis cannot be reached, so %s waits for the next sweep", job.log_name)
        job.row().update(published_at=None)
        return False
    if job.published_at is None:
        job.row().update(published_at=timezone.now())
    return True


def has_workers() -> bool:
    return bool(settings.CREWKEEP_REDIS_URL) or embedded_workers.is_set()


def has_backlog(queue: Queue) -> bool:
    """Whether messages are waiting for a worker."""
    # The embedded workers take every message at once, and line them up themselves.
    lined_up = set(state.reserved_requests) - set(state.active_requests)
    if any(request.delivery_info["routing_key"] == queue for request in lined_up):
        return True
    try:
        with current_app.connection_for_read() as broker:
            channel: Any = broker.default_channel
            return channel.queue_declare(str(queue), passive=True).message_count > 0
    except (ChannelError, OperationalError, RedisError):
        # Redis keeps no empty queue.
        return False
