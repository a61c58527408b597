"""Finds what is out of step: the indexes with SQL and the settings, and stored documents with today's readers.

The health report calls `index_problem` and `chroma_problem`, which give a problem with its fix, or None. The schedule
calls `check_index` and `reread_old_documents`, which queue the repair.
"""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from memory.jobs.job import Status
from memory.knowledge.index import current_catalog
from memory.knowledge.indexing import is_pending, schedule
from memory.knowledge.mirror import has_drifted
from memory.knowledge.models import Reindex, Version
from memory.knowledge.rereading import waiting_versions
from memory.search import chroma
from memory.search.embedders import get_embedder

REREAD_AGAIN_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class Checked:
    drifted: int


@dataclass(frozen=True)
class WaitingVersions:
    versions: int


def index_problem() -> str | None:
    embedder = get_embedder()
    if embedder is None:
        return None
    others = Version.objects.exclude(embedder=embedder.name).values_list("embedder", flat=True).distinct()
    if names := sorted(name or "none" for name in others):
        return (
            f"The embedder changed from {', '.join(names)} to {embedder.name}, so documents are searched by "
            "keywords alone. Run `crewkeep reindex`."
        )
    return None


def chroma_problem() -> str | None:
    if not chroma.is_configured():
        return None
    try:
        chroma.ping()
        if is_pending() or _is_in_step():
            return None
    except chroma.ChromaError as error:
        return f"{error} Exact search serves meanwhile."
    return "Chroma is out of step with the database, so exact search serves meanwhile. Run `crewkeep reindex`."


def _is_in_step() -> bool:
    """A quick test by count. `check_index` makes the thorough one."""
    catalog = current_catalog()
    scope, live = catalog.scope(timezone.localdate()), catalog.chroma
    if not (scope.is_embedded and len(scope.digests)):
        return True
    return live is not None and live.fingerprint == scope.fingerprint and chroma.count(live.name) == live.size


def reread_old_documents() -> WaitingVersions:
    waiting = waiting_versions().count()
    recent = Reindex.objects.filter(depth=Reindex.Depth.REREAD, created_at__gt=timezone.now() - REREAD_AGAIN_AFTER)
    # One that has failed, as it does while the embedder or the storage is down, is not repeated every minute.
    if waiting and not is_pending() and not recent.exclude(status=Status.SUCCEEDED).exists():
        schedule(Reindex.Depth.REREAD)
    return WaitingVersions(waiting)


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
