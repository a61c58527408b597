"""Deletes what is of no more use. It never touches the archive, backups, or a file that has a row."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone

from archive.ages import days_ago
from archive.backups.files import prune_strays
from memory import storage
from memory.jobs.locks import exclusive
from memory.knowledge.index.mirror import drop_retired
from memory.knowledge.models import Ingestion, Reindex
from memory.knowledge.originals import discard_if_unused
from memory.models import Indexing
from memory.recall.log import prune_recall_log
from memory.recall.snapshots import prune_snapshots
from memory.webhooks.models import Delivery
from pipelines.learning.models import Learning
from pipelines.models import ApprovalMail, TraceExport

BATCH = 500
# Far longer than any write takes.
TEMPORARY_AGE = timedelta(hours=6)


@dataclass(frozen=True)
class Pruned:
    recalls: int
    jobs: int
    sessions: int
    temporary_objects: int
    stray_files: int
    chroma_collections: int


def prune() -> Pruned:
    with exclusive("prune"):
        return Pruned(
            recalls=prune_recall_log().recalls,
            jobs=_prune_jobs(),
            sessions=delete_in_batches(Session.objects.filter(expire_date__lt=timezone.now())),
            temporary_objects=prune_temporary(TEMPORARY_AGE) + prune_snapshots(TEMPORARY_AGE),
            stray_files=prune_strays(),
            chroma_collections=drop_retired() if settings.CREWKEEP_CHROMA_URL else 0,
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


def _prune_jobs() -> int:
    old = {"finished_at__lt": days_ago(settings.CREWKEEP_JOB_RETENTION_DAYS)}
    # A failed or cancelled upload keeps its file for a retry, and only its row knows of that file.
    for upload in Ingestion.objects.filter(**old):
        discard_if_unused(upload)
    models = (Ingestion, Reindex, Indexing, Learning, Delivery, ApprovalMail, TraceExport)
    return sum(delete_in_batches(model.objects.filter(**old)) for model in models)
