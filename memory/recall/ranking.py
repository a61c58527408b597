"""Weighs the signals into one score. Nothing here touches the database.

Relevance is a weighted sum. Everything else multiplies it, so a recent or important row that does not match
stays at the bottom.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
from django.conf import settings
from numpy.typing import NDArray

from memory.recall.queries import Query
from memory.recall.recollections import Kind, ScoreParts
from memory.recall.shelf import KINDS, Shelf
from memory.recall.signals import DAY, Scores, Signals, gather
from memory.search.fusion import best

# Shares of relevance.
KEYWORDS, COVERAGE, MEANING = 0.08, 0.2, 0.22
NEARBY_KEYWORDS, NEARBY_MEANING, QUESTION, CONVERSATION = 0.13, 0.1, 0.12, 0.15
# Lets "what did Ann say on 8 May?" find messages that share no word with it.
CIRCUMSTANCE = 0.02
# How much each can multiply a score by, less one.
SPEAKER, DATE, TIMING, SUBSTANCE = 0.55, 2.0, 0.35, 1.2
DIGITS = 5


@dataclass(frozen=True)
class Ranked:
    kind: Kind
    pk: Hashable
    score: float
    confidence: float
    parts: ScoreParts


def rank(query: Query, shelves: Sequence[Shelf], allowed: NDArray, *, limit: int, now: datetime) -> list[Ranked]:
    """The best allowed rows of a user's shelf and, after it, a team's."""
    rows = shelves[0].rows
    if shelves[1:]:
        rows = {name: np.concatenate([column, shelves[1].rows[name]]) for name, column in rows.items()}
    signals = gather(query, shelves, rows, allowed, now=now)
    parts = _relevance(signals)
    scores = sum(parts.values()) * allowed
    for name, boost in _boosts(signals, rows, now).items():
        parts[name] = scores * boost
        scores = scores + parts[name]
    top = best(scores, limit)
    confidence = np.clip(np.maximum(signals.coverage[top], signals.cosine[top]), 0, 1)
    figures = np.array([scores[top], confidence, *(part[top] for part in parts.values())], float).round(DIGITS)
    return [
        Ranked(
            KINDS[rows["kind"][row]], _pk(shelves, row), score, sure, ScoreParts(**dict(zip(parts, each, strict=True)))
        )
        for row, (score, sure, *each) in zip(top, figures.T.tolist(), strict=True)
    ]


def _relevance(signals: Signals) -> dict[str, Scores]:
    meaning = MEANING * signals.meaning
    context = NEARBY_KEYWORDS * signals.nearby_keywords + NEARBY_MEANING * signals.nearby_meaning
    context += QUESTION * signals.question + CIRCUMSTANCE * np.maximum(signals.speaker, signals.date)
    # Being in the right conversation strengthens a match, but does not make one.
    context += CONVERSATION * signals.conversation * (context + meaning > 0)
    return {
        "keywords": KEYWORDS * signals.keywords + COVERAGE * signals.coverage**2 + meaning * ~signals.has_vector,
        "meaning": meaning * signals.has_vector,
        "context": context,
    }


def _boosts(signals: Signals, rows: dict[str, NDArray], now: datetime) -> dict[str, Scores]:
    half_lives = (now.timestamp() - rows["stated"]) / (settings.CREWKEEP_RECALL_HALF_LIFE_DAYS * DAY)
    return {
        "speaker": SPEAKER * signals.speaker,
        "date": (1 + DATE * signals.date) * (1 + TIMING * signals.timing) - 1,
        "substance": SUBSTANCE * signals.substance,
        "recency": settings.CREWKEEP_RECALL_RECENCY_WEIGHT * np.exp2(-np.clip(half_lives, 0, 30), dtype=np.float32),
        "importance": settings.CREWKEEP_RECALL_IMPORTANCE_WEIGHT * rows["importance"],
    }


def _pk(shelves: Sequence[Shelf], row: int) -> Hashable:
    own = shelves[0]
    return own.pks[row] if row < len(own) else shelves[1].pks[row - len(own)]
