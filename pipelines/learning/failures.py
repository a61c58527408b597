"""Learning that failed, as when the model was down or its reply was unusable."""

from dataclasses import dataclass
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import QuerySet

from memory.jobs import Status, requeue
from pipelines.learning.models import Learning


@dataclass(frozen=True)
class Failure:
    user: str
    run: UUID
    error: str


def failures(*, user: User | None = None) -> list[Failure]:
    return [Failure(*row) for row in _failed(user).values_list("user__username", "run_id", "error")]


def retry_failed(*, user: User | None = None) -> int:
    return sum(requeue(job) for job in _failed(user))


def _failed(user: User | None) -> QuerySet[Learning]:
    failed = Learning.objects.filter(status=Status.FAILED).order_by("pk")
    return failed.filter(user=user) if user else failed
