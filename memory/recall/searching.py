"""A recall from end to end: rank in the cached index, read the hits from SQL, and log them."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from typing import Any
from uuid import UUID

import numpy as np
from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone

from memory.errors import InvalidInput
from memory.models import Fact, Message, Summary
from memory.recall.cache import cache
from memory.recall.filters import Filters, eligible
from memory.recall.log import log_recall, note_recalled
from memory.recall.queries import clean_query, read_query
from memory.recall.ranking import Ranked, rank
from memory.recall.recollections import SUMMARY_PREFIX, Kind, Recollection

MAX_LIMIT = 500
UNFILTERED = Filters()

Found = Iterator[tuple[Hashable, dict[str, Any]]]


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
    query = clean_query(query)
    with ExitStack() as stack:
        shelves = [stack.enter_context(cache.shelf(user_id=user.pk))]
        if team:
            shelves.append(stack.enter_context(cache.shelf(team=team)))
        allowed = np.concatenate([eligible(shelf, kinds=wanted, as_of=as_of, filters=filters) for shelf in shelves])
        ranked = []
        if allowed.any():
            asked = read_query(query, speakers=shelves[0].speakers if Kind.MESSAGE in wanted else ())
            ranked = rank(asked, shelves, allowed, limit=limit, now=as_of or timezone.now())
    hits = _read(ranked, user=user, team=team, is_use=log)
    if log:
        options = {"kinds": wanted, "limit": limit, "as_of": as_of, "team": team, **vars(filters)}
        log_recall(user=user, query=query, options=options, hits=hits, run_id=run_id)
    return hits


def _clean_kinds(kinds: Iterable[str] | None) -> list[Kind]:
    try:
        return [Kind(kind) for kind in kinds or Kind]
    except ValueError:
        raise InvalidInput(f"The kinds that can be recalled are {', '.join(Kind)}.") from None


def _read(ranked: list[Ranked], *, user: User, team: str, is_use: bool) -> list[Recollection]:
    """The cache only proposes ids. SQL has the last word on what exists and whose it is."""
    pks = {kind: [hit.pk for hit in ranked if hit.kind is kind] for kind in Kind}
    found = {
        Kind.FACT: dict(_facts(pks[Kind.FACT], user, team, is_use)) if pks[Kind.FACT] else {},
        Kind.MESSAGE: dict(_messages(pks[Kind.MESSAGE], user)) if pks[Kind.MESSAGE] else {},
        Kind.SUMMARY: dict(_summaries(pks[Kind.SUMMARY], user)) if pks[Kind.SUMMARY] else {},
    }
    return [
        Recollection(kind=hit.kind, score=hit.score, confidence=hit.confidence, parts=hit.parts, **fields)
        for hit in ranked
        if (fields := found[hit.kind].get(hit.pk))
    ]


def _facts(pks: list[Hashable], user: User, team: str, is_use: bool) -> Found:
    facts = list(Fact.objects.filter(pk__in=pks).filter(Q(user=user) | Q(bank__team=team) if team else Q(user=user)))
    if is_use:
        note_recalled(facts)
    for fact in facts:
        yield (
            fact.pk,
            {
                "id": str(fact.pk),
                "text": fact.text,
                "created_at": fact.valid_from,
                "source_id": fact.source_id or None,
                "scope": fact.scope,
                "key": fact.key,
                "type": fact.type,
                "categories": tuple(fact.categories),
                "importance": fact.importance,
                "is_team": fact.user_id is None,
            },
        )


def _messages(pks: list[Hashable], user: User) -> Found:
    columns = ("pk", "event_id", "content", "created_at", "source_id", "conversation__session", "name", "role")
    rows = Message.objects.filter(pk__in=pks, user=user).values_list(*columns)
    for pk, event_id, content, created_at, source_id, session, name, role in rows:
        yield (
            pk,
            {
                "id": str(event_id),
                "text": content,
                "created_at": created_at,
                "source_id": source_id or None,
                "session": session,
                "speaker": name or role,
            },
        )


def _summaries(pks: list[Hashable], user: User) -> Found:
    rows = Summary.objects.filter(pk__in=pks, user=user).values_list(
        "pk", "text", "created_at", "conversation__session"
    )
    for pk, text, created_at, session in rows:
        yield pk, {"id": f"{SUMMARY_PREFIX}{pk}", "text": text, "created_at": created_at, "session": session}
