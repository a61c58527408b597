"""Weighs the signals into one score. Nothing here touches the database.

Relevance is a weighted sum. Everything else multiplies it, so a recent or important row that does not match
stays at the bottom.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

import numpy as np
from django.conf import settings
from numpy.typing import NDArray

from memory.recall.corrections import Correction
from memory.recall.index import Address, MemoryIndex, Rows
from memory.recall.queries import Query
from memory.recall.recollections import Kind, ScoreParts
from memory.recall.review import CANDIDATES, review
from memory.recall.signals import DAY, Scores, Signals, gather
from memory.search.fusion import best

# Shares of relevance.
KEYWORDS, COVERAGE, MEANING = 0.08, 0.2, 0.22
NEARBY_KEYWORDS, NEARBY_MEANING, QUESTION, CONVERSATION = 0.13, 0.1, 0.12, 0.15
# Lets "what did Ann say on 8 May?" find messages that share no word with it.
CIRCUMSTANCE = 0.02
# How much each can multiply a score by, less one.
SPEAKER, DATE, TIMING, SUBSTANCE = 0.55, 2.0, 0.35, 1.2
# What is left of an outdated message's score, and the least that what replaced it gets of that same score.
OUTDATED, REPLACEMENT = 0.5, 0.6
DIGITS = 5


@dataclass(frozen=True)
class Ranked:
    kind: Kind
    pk: UUID | int
    score: float
    confidence: float
    parts: ScoreParts
    segment: int = 0
    outdated: bool = False

    @property
    def address(self) -> Address:
        return Address(self.kind, self.pk, self.segment)


class Ranking:
    """The scores of the allowed rows of a user's index and, after it, a team's."""

    def __init__(self, query: Query, indexes: Sequence[MemoryIndex], allowed: NDArray, *, now: datetime) -> None:
        self.indexes, self.allowed = indexes, allowed
        rows = indexes[0].rows
        if indexes[1:]:
            rows = {name: np.concatenate([column, indexes[1].rows[name]]) for name, column in rows.items()}
        self.signals = gather(query, indexes, rows, allowed, now=now)
        self.parts = _relevance(self.signals)
        self.scores = sum(self.parts.values()) * allowed
        for name, boost in _boosts(self.signals, rows, now).items():
            self.parts[name] = self.scores * boost
            self.scores = self.scores + self.parts[name]
        self.parts["review"], self.parts["correction"] = np.zeros((2, len(allowed)), np.float32)
        self.outdated: set[Address] = set()
        messages = best(self.scores * (rows["thread"] > 0), CANDIDATES)
        if len(messages) > 1:
            scores = self.scores[messages]
            self._rescore("review", review(messages, scores, indexes[0], self.signals, query.vector, allowed), scores)

    def top(self, limit: int) -> list[Ranked]:
        top = best(self.scores, limit)
        confidence = np.clip(np.maximum(self.signals.coverage[top], self.signals.cosine[top]), 0, 1)
        figures = np.array([self.scores[top], confidence, *(part[top] for part in self.parts.values())], float)
        ranked = []
        for address, (score, sure, *each) in zip(
            map(self._address, top), figures.round(DIGITS).T.tolist(), strict=True
        ):
            parts = ScoreParts(**dict(zip(self.parts, each, strict=True)))
            ranked.append(
                Ranked(address.kind, address.id, score, sure, parts, address.segment, address in self.outdated)
            )
        return ranked

    def correct(self, corrections: Mapping[UUID, Correction]) -> None:
        """Put outdated messages below the facts and messages that replaced them, which need not match the query."""
        rows = {message: self._rows_of([message]) for message in corrections}
        before = {message: self.scores[row].max() for message, row in rows.items()}
        for message, row in rows.items():
            self.outdated.update(map(self._address, row))
            self._rescore("correction", row, OUTDATED * before[message])
        for message, correction in corrections.items():
            later = self._rows_of(correction.facts | correction.messages)
            self._rescore("correction", later, np.maximum(self.scores[later], REPLACEMENT * before[message]))

    def leave_out_messages_but(self, kept: Collection[UUID]) -> None:
        own = self.indexes[0]
        self.scores[: len(own)][(own.rows["thread"] > 0) & ~own.having(kept)] = 0

    def _rescore(self, part: str, rows: NDArray, scores: NDArray) -> None:
        self.parts[part][rows] += scores - self.scores[rows]
        self.scores[rows] = scores

    def _rows_of(self, uuids: Collection[UUID]) -> NDArray[np.intp]:
        return np.flatnonzero(np.concatenate([index.having(uuids) for index in self.indexes]) & self.allowed)

    def _address(self, row: int) -> Address:
        own = self.indexes[0]
        return own.address(row) if row < len(own) else self.indexes[1].address(row - len(own))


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


def _boosts(signals: Signals, rows: Rows, now: datetime) -> dict[str, Scores]:
    half_lives = (now.timestamp() - rows["stated"]) / (settings.CREWKEEP_RECALL_HALF_LIFE_DAYS * DAY)
    return {
        "speaker": SPEAKER * signals.speaker,
        "date": (1 + DATE * signals.date) * (1 + TIMING * signals.timing) - 1,
        "substance": SUBSTANCE * signals.substance,
        "recency": settings.CREWKEEP_RECALL_RECENCY_WEIGHT * np.exp2(-np.clip(half_lives, 0, 30), dtype=np.float32),
        "importance": settings.CREWKEEP_RECALL_IMPORTANCE_WEIGHT * rows["importance"],
    }
