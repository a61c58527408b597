"""Deletes what is of no more use. It never touches the archive, backups, or a file that has a row."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.contrib.sessions.models import Session
from django.utils import timezone

from archive.backups.later_files import prune_strays
from archive.cold.catalogue import days_ago
from archive.erasure.steps import prune_temporary
from memory.database import delete_in_batches
from memory.jobs.locks import exclusive
from memory.knowledge.mirror import drop_retired
from memory.knowledge.models import Ingestion, Reindex
from memory.knowledge.originals import discard_if_unused
from memory.models import Indexing
from memory.recall.search import prune_recall_log
from memory.recall.snapshots import prune_snapshots
from memory.webhooks.models import Delivery
from pipelines.learning.models import Learning
from pipelines.models import ApprovalMail, TraceExport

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


def _prune_jobs() -> int:
    old = {"finished_at__lt": days_ago(settings.CREWKEEP_JOB_RETENTION_DAYS)}
    # A failed or cancelled upload keeps its file for a retry, and only its row knows of that file.
    for upload in Ingestion.objects.filter(**old):
        discard_if_unused(upload)
    models = (Ingestion, Reindex, Indexing, Learning, Delivery, ApprovalMail, TraceExport)
    return sum(delete_in_batches(model.objects.filter(**old)) for model in models)
