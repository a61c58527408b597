"""Deletes what is of no more use. It never touches the archive, backups, documents or artifacts."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone

from memory import storage
from memory.jobs.locks import exclusive
from memory.knowledge import maintenance
from memory.models import Indexing
from memory.recall.log import prune_recall_log
from pipelines.learning.models import Learning

BATCH = 500
# Far longer than any write takes.
TEMPORARY_AGE = timedelta(hours=6)


@dataclass(frozen=True)
class Pruned:
    recalls: int
    jobs: int
    sessions: int
    temporary_objects: int
    chroma_collections: int


def prune() -> Pruned:
    with exclusive("prune"):
        # What needs only the database goes first, so that an outage elsewhere does not hold it up.
        recalls = prune_recall_log().recalls
        sessions = delete_in_batches(Session.objects.filter(expire_date__lt=timezone.now()))
        old = timezone.now() - maintenance.JOBS_KEPT
        jobs = sum(delete_in_batches(model.objects.filter(finished_at__lt=old)) for model in (Indexing, Learning))
        temporary = prune_temporary(TEMPORARY_AGE)
        knowledge = maintenance.prune()
    return Pruned(
        recalls=recalls,
        jobs=jobs + knowledge.jobs,
        sessions=sessions,
        temporary_objects=temporary + knowledge.originals,
        chroma_collections=knowledge.collections,
    )


def prune_temporary(age: timedelta) -> int:
    """Drafts and probes that a crash left behind."""
    stale = [stored.key for stored in storage.walk("tmp/") if stored.modified_at < timezone.now() - age]
    for key in stale:
        storage.delete(key)
    return len(stale)


def delete_in_batches(rows: QuerySet[Any]) -> int:
    """Return how many rows of the query's own model went."""
    model, deleted = rows.model, 0
    while ids := list(rows.order_by().values_list("pk", flat=True)[:BATCH]):
        deleted += model._base_manager.filter(pk__in=ids).only("pk").delete()[1].get(model._meta.label, 0)
    return deleted
