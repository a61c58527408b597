"""A recall from end to end: rank in the cached index, read the hits from SQL, and log them."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from uuid import UUID

import numpy as np
from django.contrib.auth.models import User
from django.utils import timezone

from memory.errors import InvalidInput
from memory.facts.banks import clean_team
from memory.recall.cache import cache
from memory.recall.corrections import find_corrections
from memory.recall.filters import Filters, eligible
from memory.recall.hits import read_hits
from memory.recall.log import log_recall
from memory.recall.queries import clean_query, read_query
from memory.recall.ranking import rank
from memory.recall.recollections import Kind, Recollection

MAX_LIMIT = 500
UNFILTERED = Filters()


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
    with ExitStack() as stack:
        shelves = [stack.enter_context(cache.shelf(user_id=user.pk))]
        # Embedding may be a slow call, so it comes before the team's shelf, for which all its users queue.
        asked = read_query(query, speakers=shelves[0].speakers if Kind.MESSAGE in wanted else ())
        if team:
            shelves.append(stack.enter_context(cache.shelf(team=team)))
        shelves = [shelf for shelf in shelves if len(shelf)] or shelves[:1]
        allowed = np.concatenate([eligible(shelf, kinds=wanted, as_of=as_of, filters=filters) for shelf in shelves])
        ranked = rank(asked, shelves, allowed, limit=limit, now=as_of or timezone.now()) if allowed.any() else []
    hits = read_hits(ranked, user=user, team=team)
    outdated = find_corrections((UUID(hit.id) for hit in hits if hit.kind is Kind.MESSAGE), at=as_of)
    hits = [replace(hit, outdated=hit.kind is Kind.MESSAGE and UUID(hit.id) in outdated) for hit in hits]
    if log:
        options = {"kinds": wanted, "limit": limit, "as_of": as_of, "team": team, **vars(filters)}
        log_recall(user=user, query=query, options=options, hits=hits, run_id=run_id)
    return hits


def _clean_kinds(kinds: Iterable[str] | None) -> list[Kind]:
    try:
        return [Kind(kind) for kind in kinds or Kind]
    except ValueError:
        raise InvalidInput(f"The kinds that can be recalled are {', '.join(Kind)}.") from None
