"""Periodic work: finding drift between SQL and Chroma, and dropping what is no longer needed."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from memory.jobs import Status
from memory.knowledge.index import mirror
from memory.knowledge.index.catalog import current_catalog
from memory.knowledge.indexing import is_pending, schedule
from memory.knowledge.models import Ingestion, Reindex, Version
from memory.knowledge.originals import discard_if_unused
from memory.search import chroma

JOBS_KEPT = timedelta(days=30)


@dataclass(frozen=True)
class Checked:
    drifted: int


@dataclass(frozen=True)
class Pruned:
    collections: int
    originals: int
    jobs: int


def check_index() -> Checked:
    """Compare Chroma with SQL, vector by vector, and queue the repair of any difference."""
    if not chroma.is_configured() or is_pending():
        return Checked(drifted=0)
    scope = current_catalog().scope(timezone.localdate())
    # Embedding everything again may take hours or cost money, so that is left to the operator's `reindex`.
    drifted = scope.is_embedded and mirror.has_drifted(scope)
    if drifted:
        schedule()
    return Checked(drifted=int(drifted))


def prune() -> Pruned:
    """Drop retired Chroma collections, the originals of uploads that came to nothing, and old job rows."""
    ended = Ingestion.objects.filter(status__in=[Status.SUCCEEDED, Status.FAILED, Status.CANCELLED])
    unused = ended.exclude(source_key="").exclude(source_key__in=Version.objects.values("source_key"))
    originals = sum(map(discard_if_unused, unused))
    old = timezone.now() - JOBS_KEPT
    jobs = sum(model.objects.filter(finished_at__lt=old).delete()[0] for model in (Ingestion, Reindex))
    return Pruned(collections=mirror.drop_retired() if chroma.is_configured() else 0, originals=originals, jobs=jobs)
