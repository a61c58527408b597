"""Recall that tries again in other words when it finds little."""

import logging
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User

from memory.errors import Unavailable
from memory.recall import recall
from memory.recall.recollections import Recollection, ScoreParts
from memory.text import one_line
from pipelines.learning.prompts import as_list, ask_for_object
from pipelines.llm import chat

logger = logging.getLogger(__name__)

REWRITES = 3
QUERY_TOKENS = 250


def recall_deeply(*, user: User, query: str, limit: int = 10, **options: Any) -> list[Recollection]:
    """`recall`, with one model call for more queries if no hit is convincing. Each query is logged."""
    hits = recall(user=user, query=query, limit=limit, **options)
    if _confidence(hits) >= settings.CREWKEEP_DEEP_RECALL_BELOW or not chat.is_configured():
        return hits
    found = [recall(user=user, query=other, limit=limit, **options) for other in _rewrite(query)]
    return merge([hits, *found])[:limit] if found else hits


def merge(results: list[list[Recollection]]) -> list[Recollection]:
    """Each hit once, best first. A score ranks only within its query, so it is weighed by how well that query did."""
    weighed = [_scaled(hit, _confidence(hits) / hits[0].score) for hits in results for hit in hits]
    best: dict[str, Recollection] = {}
    for hit in sorted(weighed, key=lambda hit: -hit.score):
        best.setdefault(hit.id, hit)
    return list(best.values())


def _scaled(hit: Recollection, factor: float) -> Recollection:
    parts = ScoreParts(**{name: part * factor for name, part in vars(hit.parts).items()})
    return replace(hit, score=hit.score * factor, parts=parts)


def _confidence(hits: list[Recollection]) -> float:
    return max((hit.confidence for hit in hits), default=0)


def _rewrite(query: str) -> list[str]:
    try:
        reply = ask_for_object("rewrite", having={"queries"}, query=one_line(query, QUERY_TOKENS), count=REWRITES)
    except Unavailable as error:
        logger.warning("Recalling without rewritten queries: %s", error)
        return []
    queries = (one_line(other, QUERY_TOKENS) for other in as_list(reply["queries"]) if isinstance(other, str))
    return [other for other in dict.fromkeys(queries) if other and other != query][:REWRITES]
