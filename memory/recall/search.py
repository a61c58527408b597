"""A recall from end to end: rank in the cached index, read the hits, and log them.

The log holds what was asked, what was found, why, and for which run.
"""

from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, cast
from uuid import UUID

import numpy as np
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from numpy.typing import NDArray

from memory.archived import STORAGE
from memory.database import delete_in_batches
from memory.errors import InvalidInput
from memory.models import Fact, RecallLog
from memory.models.facts import clean_team
from memory.outages import is_down
from memory.recall.cache import cache
from memory.recall.hits import find_corrections, follow_relations, read_hits
from memory.recall.index import Filters, MemoryIndex, eligible
from memory.recall.queries import clean_query, read_query
from memory.recall.ranking import MemoryRanking, Ranked
from memory.recall.recollections import Kind, Recollection
from memory.secrets import find_secret
from memory.text import storable_json

MAX_LIMIT = 500
CORRECTION_ROUNDS = 4
UNFILTERED = Filters()


@dataclass(frozen=True)
class PrunedRecalls:
    recalls: int


def recall(
    *,
    user: User,
    query: str,
    kinds: Iterable[str] | None = None,
    limit: int = 10,
    as_of: datetime | None = None,
    filters: Filters = UNFILTERED,
    team: str = "",
    run_id: UUID | None = None,
    log: bool = True,
) -> list[Recollection]:
    """The best of the user's memory, and of the team memory of the crew `team`, as it is now or was at `as_of`.

    With `log=False` it leaves no trace, so an operator can try a query without it counting as a use.
    """
    wanted = _clean_kinds(kinds)
    if not 1 <= limit <= MAX_LIMIT:
        raise InvalidInput(f"The limit must be between 1 and {MAX_LIMIT}.")
    query, team = clean_query(query), clean_team(team)
    search = MemorySearch(user, query, wanted, limit, as_of, filters, team)
    ranked = search.rank()
    found = read_hits(ranked, user=user, team=team)
    lost = {hit.address for hit in ranked} - found.keys()
    if lost:
        # They have moved or gone since they were ranked, or storage has failed. Others take their places.
        ranked = search.rank(without={address.segment for address in lost if address.segment})
        found = read_hits(ranked, user=user, team=team)
    hits = list(found.values())
    if log:
        options = {"kinds": wanted, "limit": limit, "as_of": as_of, "team": team, **vars(filters)}
        _log_recall(user=user, query=query, options=options, hits=hits, run_id=run_id)
    return hits


@dataclass(frozen=True)
class MemorySearch:
    user: User
    query: str
    kinds: list[Kind]
    limit: int
    as_of: datetime | None
    filters: Filters
    team: str

    def rank(self, *, without: Collection[int] = ()) -> list[Ranked]:
        """The best rows, leaving out those of the given segments of the archive."""
        ranked = self._rank_in_indexes(without)
        return follow_relations(ranked, query=self.query, as_of=self.as_of, filters=self.filters, limit=self.limit)

    def _rank_in_indexes(self, without: Collection[int]) -> list[Ranked]:
        if self.team:
            cache.prepare(team=self.team)  # It may write to SQL, which must not happen under the user's lock.
        with ExitStack() as stack:
            indexes = [stack.enter_context(cache.index(user_id=self.user.pk))]
            # Embedding may be a slow call, so it comes before the team's index, for which all its users queue.
            query = read_query(self.query, speakers=indexes[0].speakers if Kind.MESSAGE in self.kinds else ())
            if self.team:
                indexes.append(stack.enter_context(cache.index(team=self.team)))
            indexes = [index for index in indexes if len(index)] or indexes[:1]
            allowed = np.concatenate([self._allowed(index, without) for index in indexes])
            if not allowed.any():
                return []
            ranking = MemoryRanking(query, indexes, allowed, now=self.as_of or timezone.now())
            # Most indexes can tell that no fact has ended, which spares the query for corrections.
            if any(index.has_ended_facts for index in indexes):
                return self._corrected(ranking)
            return ranking.top(self.limit)

    def _allowed(self, index: MemoryIndex, without: Collection[int]) -> NDArray[np.bool_]:
        allowed = eligible(index, kinds=self.kinds, as_of=self.as_of, filters=self.filters)
        if is_down(STORAGE):
            allowed &= index.rows["segment"] == 0
        elif without:
            allowed &= ~np.isin(index.rows["segment"], list(without))
        return allowed

    def _corrected(self, ranking: MemoryRanking) -> list[Ranked]:
        """The top rows once outdated messages have been lowered. Those that move up are checked in turn."""
        checked: set[UUID] = set()
        raised: set[UUID] = set()
        for _ in range(CORRECTION_ROUNDS):
            top = ranking.top(self.limit)
            messages = {cast(UUID, hit.pk) for hit in top if hit.kind is Kind.MESSAGE}
            corrections = find_corrections(messages - checked, at=self.as_of)
            if not corrections:
                return top
            ranking.correct(corrections)
            checked |= messages
            raised.update(*(correction.messages for correction in corrections.values()))
        # A fact may have had thousands of versions. Those of its messages that were checked stand for the rest.
        ranking.leave_out_messages_but(checked | raised)
        return ranking.top(self.limit)


def recalls_of(fact: Fact) -> QuerySet[RecallLog]:
    """The logged recalls that returned this fact, newest first."""
    logs = RecallLog.objects.filter(user=fact.user_id) if fact.user_id else RecallLog.objects.all()
    return logs.filter(hits__icontains=str(fact.pk)).order_by("-created_at")


def prune_recall_log() -> PrunedRecalls:
    cutoff = timezone.now() - timedelta(days=settings.CREWKEEP_RECALL_LOG_DAYS)
    return PrunedRecalls(delete_in_batches(RecallLog.objects.filter(created_at__lt=cutoff)))


def _clean_kinds(kinds: Iterable[str] | None) -> list[Kind]:
    try:
        return [Kind(kind) for kind in kinds or Kind]
    except ValueError:
        raise InvalidInput(f"The kinds that can be recalled are {', '.join(Kind)}.") from None


def _log_recall(
    *, user: User, query: str, options: dict[str, Any], hits: Sequence[Recollection], run_id: UUID | None
) -> None:
    given = {
        name: value.isoformat() if isinstance(value, datetime) else value for name, value in options.items() if value
    }
    secret = find_secret(query)
    entry = RecallLog(
        user=user,
        query=f"(withheld: it held {secret})" if secret else query,
        options=storable_json(given),
        hits=[{"id": hit.id, "kind": hit.kind, "score": hit.score, "parts": vars(hit.parts)} for hit in hits],
        run_id=run_id,
    )
    with transaction.atomic(savepoint=False):
        entry.save()
        if facts := [hit.id for hit in hits if hit.kind is Kind.FACT]:
            _note_recalled(facts)


def _note_recalled(fact_ids: list[str]) -> None:
    """Tell distillation that these facts are in use."""
    # A recall must neither wait for a writer nor deadlock with one.
    free = Fact.objects.filter(pk__in=fact_ids).select_for_update(skip_locked=True, no_key=True)
    Fact.objects.filter(pk__in=free.values("pk")).update(recalled_at=timezone.now())
