"""Turns what matched into scores. Nothing here touches the database."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from django.conf import settings
from numpy.typing import NDArray

from memory.recall.queries import Query
from memory.recall.recollections import Kind, ScoreParts
from memory.recall.shelf import KINDS, Shelf
from memory.search import bm25
from memory.search.fusion import best, scale


@dataclass(frozen=True)
class Ranked:
    kind: Kind
    pk: Hashable
    score: float
    confidence: float
    parts: ScoreParts


def rank(
    query: Query, shelves: Sequence[Shelf], allowed: NDArray[np.bool_], *, limit: int, now: datetime
) -> list[Ranked]:
    rows = np.concatenate([shelf.rows for shelf in shelves]) if shelves[1:] else shelves[0].rows
    index = bm25.Index(sum((shelf.keywords.parts for shelf in shelves), ())) if shelves[1:] else shelves[0].keywords
    cosines = np.nan_to_num(np.concatenate([shelf.similarities(query.vector) for shelf in shelves]))
    keywords = 0.5 * scale(index.scores(query.terms) * allowed)
    meaning = 0.5 * scale(cosines * allowed, floor=0.1)
    relevance = keywords + meaning
    days = np.maximum(now.timestamp() - rows["stated"], 0) / 86400
    recency = (
        relevance * settings.CREWKEEP_RECALL_RECENCY_WEIGHT * 0.5 ** (days / settings.CREWKEEP_RECALL_HALF_LIFE_DAYS)
    )
    importance = relevance * settings.CREWKEEP_RECALL_IMPORTANCE_WEIGHT * rows["importance"]
    scores = relevance + recency + importance
    confidence = np.maximum(index.coverage(query.terms), cosines)
    pks = [pk for shelf in shelves for pk in shelf.pks]
    return [
        Ranked(
            KINDS[rows["kind"][row]],
            pks[row],
            float(scores[row]),
            float(confidence[row]),
            ScoreParts(float(keywords[row]), float(meaning[row]), 0, 0, 0, float(recency[row]), float(importance[row])),
        )
        for row in best(scores, limit)
    ]
