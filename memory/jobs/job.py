import logging
from enum import StrEnum
from typing import Any, ClassVar, Self

from django.apps import apps
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from memory.text import storable

logger = logging.getLogger(__name__)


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
    """A row that says that work is due."""

    Status = Status

    queue: ClassVar[Queue] = Queue.BACKGROUND
    # The dotted path of the function that does the work, given a Lease. Only workers import it.
    performer: ClassVar[str]
    # Whether workers choose among these jobs by `memory.jobs.turns`, and not in the order of their messages.
    takes_turns: ClassVar[bool] = False
    # Such a job fails once it has lost CREWKEEP_MAX_ATTEMPTS workers. Any other is requeued each time.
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

    def note(self, event: str, detail: str = "") -> None:
        """Called at each change of status, in its transaction. The detail may quote a user, so it is not logged."""
        logger.info("%s %s", self.log_name, event)


def job_models() -> list[type[Job]]:
    return [model for model in apps.get_models() if issubclass(model, Job) and not model._meta.proxy]
