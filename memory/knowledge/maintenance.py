"""The scheduled searches for drift between SQL and Chroma, and for documents that older readers stored."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from memory.jobs import Status
from memory.knowledge.index.catalog import current_catalog
from memory.knowledge.index.mirror import has_drifted
from memory.knowledge.indexing import is_pending, schedule
from memory.knowledge.models import Reindex
from memory.knowledge.rereading import waiting_versions
from memory.search import chroma

REREAD_AGAIN_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class Checked:
    drifted: int


@dataclass(frozen=True)
class Waiting:
    versions: int


def reread_old_documents() -> Waiting:
    waiting = waiting_versions().count()
    recent = Reindex.objects.filter(depth=Reindex.Depth.REREAD, created_at__gt=timezone.now() - REREAD_AGAIN_AFTER)
    # One that has failed, as it does while the embedder or the storage is down, is not repeated every minute.
    if waiting and not is_pending() and not recent.exclude(status=Status.SUCCEEDED).exists():
        schedule(Reindex.Depth.REREAD)
    return Waiting(waiting)


def check_index() -> Checked:
    """Compare the ids in Chroma with those in force, and queue the repair of any difference."""
    if not chroma.is_configured() or is_pending():
        return Checked(drifted=0)
    scope = current_catalog().scope(timezone.localdate())
    # Embedding everything again may take hours or cost money, so that is left to the operator's `reindex`.
    drifted = scope.is_embedded and has_drifted(scope)
    if drifted:
        schedule()
    return Checked(drifted=int(drifted))
