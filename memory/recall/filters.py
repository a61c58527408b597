"""Which rows of an index a recall may return."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from django.utils import timezone
from numpy.typing import NDArray

from memory.facts.encoding import clean_scope, clean_type, enclosing_scopes, fold
from memory.recall.index import KINDS, MemoryIndex
from memory.recall.recollections import Kind


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Only facts have a scope, type, category or entity, so naming one leaves out messages and summaries."""

    scope: str = ""
    type: str = ""
    category: str = ""
    entity: str = ""
    since: datetime | None = None
    until: datetime | None = None
    exclude_conversation_id: int | None = None
    # Leaves out the facts in this scope and below it, and no message or summary.
    exclude_scope: str = ""

    def labels(self) -> frozenset[str]:
        wanted = {
            "scope": clean_scope(self.scope).rstrip("/"),
            "type": self.type and clean_type(self.type),
            "category": fold(self.category),
            "entity": fold(self.entity),
        }
        return frozenset(f"{name}:{value}" for name, value in wanted.items() if value)


def labels_of(*, scope: str, type: str, categories: Iterable[str], entities: Iterable[str]) -> frozenset[str]:
    return frozenset(
        [
            f"type:{type}",
            *(f"scope:{path}" for path in enclosing_scopes(scope)),
            *(f"category:{category}" for category in categories),
            *(f"entity:{fold(entity)}" for entity in entities),
        ]
    )


def eligible(
    index: MemoryIndex, *, kinds: Collection[Kind], as_of: datetime | None, filters: Filters
) -> NDArray[np.bool_]:
    rows = index.rows
    at = (as_of or timezone.now()).timestamp()
    has_begun = rows["start"] <= at
    if as_of is None:
        # A message dated by a clock that runs ahead has been said all the same.
        has_begun |= rows["kind"] != KINDS.index(Kind.FACT)
    allowed = rows["present"] & ~rows["is_copy"] & has_begun & (at < rows["end"])
    allowed &= np.array([kind in kinds for kind in KINDS])[rows["kind"]]
    if filters.since:
        allowed &= rows["stated"] >= filters.since.timestamp()
    if filters.until:
        allowed &= rows["start"] < filters.until.timestamp()
    if filters.exclude_conversation_id:
        allowed &= rows["conversation"] != filters.exclude_conversation_id
    if filters.exclude_scope:
        allowed &= index.labels.scores([f"scope:{clean_scope(filters.exclude_scope)}"]) == 0
    for label in filters.labels():
        allowed &= index.labels.scores([label]) > 0
    return allowed
