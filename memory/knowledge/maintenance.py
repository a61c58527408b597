"""The scheduled search for drift between SQL and Chroma."""

from dataclasses import dataclass

from django.utils import timezone

from memory.knowledge.index.catalog import current_catalog
from memory.knowledge.index.mirror import has_drifted
from memory.knowledge.indexing import is_pending, schedule
from memory.search import chroma


@dataclass(frozen=True)
class Checked:
    drifted: int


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
