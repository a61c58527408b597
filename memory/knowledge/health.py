"""Whether the indexes match SQL and the settings. Each function gives a problem with its fix, or None."""

from django.utils import timezone

from memory.knowledge.index.catalog import current_catalog
from memory.knowledge.indexing import is_pending
from memory.knowledge.models import Version
from memory.search import chroma
from memory.search.embedders import get_embedder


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
    """A quick test by count. `maintenance.check_index` makes the thorough one."""
    catalog = current_catalog()
    scope, live = catalog.scope(timezone.localdate()), catalog.chroma
    if not (scope.is_embedded and len(scope.digests)):
        return True
    return live is not None and live.fingerprint == scope.fingerprint and chroma.count(live.name) == live.size
