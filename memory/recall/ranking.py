"""Scores the rows of an index for a query. Nothing here touches the database.

1. Each row gets its features, as numbers from 0 to 1. A message is a fragment: its subject is often named in the turns
   around it, and its speaker and date are not in its words at all. A fact or a summary is its own context.
2. Relevance is a weighted sum of features. Everything else multiplies it, so a recent or important row that does not
   match stays at the bottom.
3. The best messages are reranked, with features that would cost too much for every row. They only trade scores among
   themselves, so they stand among facts and summaries as before. A hit shows this as the part `review`.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from uuid import UUID

import numpy as np
from django.conf import settings
from django.utils import timezone
from numpy.typing import NDArray

from memory.recall.index import KINDS, Address, MemoryIndex, Rows
from memory.recall.queries import Query, asks_when, named_periods
from memory.recall.recollections import Correction, Kind, ScoreParts
from memory.search import bm25
from memory.search.ranking import best, scale
from memory.search.tokens import is_word_pair, tokenize
from memory.search.vectors import Vectors, unit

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

DAY = 86_400
# Messages are short, and a longer one says more rather than the same at greater length.
LENGTH_NORMALISATION = 0.4
# The words of a longer query are looked up in this many groups, called facets.
MAX_FACETS = 8
# A message of this length counts as long.
FULL_TOKENS = 100
# People tell of a day in the days after it, and seldom before.
HALF_LIFE_BEFORE, HALF_LIFE_AFTER = 1 * DAY, 5 * DAY
# The weight of each speaker whom the query names after the first.
SECOND_SPEAKER = 0.6

RERANKED_MESSAGES = 60
# How much of the turns around a message counts as its context: the one before, the one before that, and the next.
TURNS = (0.6, 0.5, 0.3)
FEEDBACK_HITS, ALIKE = 3, 4
# Among a few messages, what they have in common says little about what is commonplace.
PRIOR_ROWS = 20
# Each is added to the logarithm of the first score. They were fitted on the benchmark's conversations.
RERANK_WEIGHTS = {
    "keywords": 0.15,
    "speaker": 0.35,
    "date": 0.35,
    "timing": 0.25,
    "question": 0.15,
    "spread": 0.4,
    "names": 0.3,
    "ends_asking": -0.27,
    "in_context": 0.95,
    "like_the_best": 0.45,
    "like_the_last_turn": -0.2,
    "commonplace": -0.55,
}

Scores = NDArray[np.float32]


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


@dataclass(frozen=True, eq=False)
class Features:
    """The evidence that each row answers the query, as one number a row."""

    keywords: Scores
    coverage: Scores  # The share of the query's terms that it holds.
    cosine: Scores
    meaning: Scores  # Where there is no vector, the keywords stand in.
    has_vector: NDArray[np.bool_]
    nearby_keywords: Scores  # Each part of the query, wherever within two turns it is found.
    nearby_meaning: Scores
    question: Scores  # How well the question that it replies to matches.
    conversation: Scores  # The best match in its conversation.
    spread: Scores  # For each conversation, not each row: how much of the query is found anywhere in it.
    speaker: Scores
    date: Scores
    timing: Scores  # The query asks when, and it says when.
    substance: Scores  # It is long, opens a conversation or tells of an event, unlike "thanks, you too".


class MemoryRanking:
    """The scores of the allowed rows of a user's index and, after it, a team's."""

    def __init__(self, query: Query, indexes: Sequence[MemoryIndex], allowed: NDArray, *, now: datetime) -> None:
        self.indexes, self.allowed = indexes, allowed
        rows = indexes[0].rows
        if indexes[1:]:
            rows = {name: np.concatenate([column, indexes[1].rows[name]]) for name, column in rows.items()}
        self.features = _features(query, indexes, rows, allowed, now=now)
        self.parts = _relevance(self.features)
        self.scores = sum(self.parts.values()) * allowed
        for name, boost in _boosts(self.features, rows, now).items():
            self.parts[name] = self.scores * boost
            self.scores = self.scores + self.parts[name]
        self.parts["review"], self.parts["correction"] = np.zeros((2, len(allowed)), np.float32)
        self.outdated: set[Address] = set()
        messages = best(self.scores * (rows["thread"] > 0), RERANKED_MESSAGES)
        if len(messages) > 1:
            scores = self.scores[messages]
            reranked = _rerank(messages, scores, indexes[0], self.features, query.vector, allowed)
            self._rescore("review", reranked, scores)

    def top(self, limit: int) -> list[Ranked]:
        top = best(self.scores, limit)
        confidences = np.clip(np.maximum(self.features.coverage[top], self.features.cosine[top]), 0, 1)
        columns = np.array([self.scores[top], confidences, *(part[top] for part in self.parts.values())], float)
        figures = columns.round(DIGITS).T.tolist()
        ranked = []
        for row, (score, confidence, *shares) in zip(top, figures, strict=True):
            address = self._address(row)
            parts = ScoreParts(**dict(zip(self.parts, shares, strict=True)))
            is_outdated = address in self.outdated
            ranked.append(Ranked(address.kind, address.id, score, confidence, parts, address.segment, is_outdated))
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


def _relevance(features: Features) -> dict[str, Scores]:
    meaning = MEANING * features.meaning
    context = NEARBY_KEYWORDS * features.nearby_keywords + NEARBY_MEANING * features.nearby_meaning
    context += QUESTION * features.question + CIRCUMSTANCE * np.maximum(features.speaker, features.date)
    # Being in the right conversation strengthens a match, but does not make one.
    context += CONVERSATION * features.conversation * (context + meaning > 0)
    return {
        "keywords": KEYWORDS * features.keywords + COVERAGE * features.coverage**2 + meaning * ~features.has_vector,
        "meaning": meaning * features.has_vector,
        "context": context,
    }


def _boosts(features: Features, rows: Rows, now: datetime) -> dict[str, Scores]:
    half_lives = (now.timestamp() - rows["stated"]) / (settings.CREWKEEP_RECALL_HALF_LIFE_DAYS * DAY)
    return {
        "speaker": SPEAKER * features.speaker,
        "date": (1 + DATE * features.date) * (1 + TIMING * features.timing) - 1,
        "substance": SUBSTANCE * features.substance,
        "recency": settings.CREWKEEP_RECALL_RECENCY_WEIGHT * np.exp2(-np.clip(half_lives, 0, 30), dtype=np.float32),
        "importance": settings.CREWKEEP_RECALL_IMPORTANCE_WEIGHT * rows["importance"],
    }


def _features(query: Query, indexes: Sequence[MemoryIndex], rows: Rows, allowed: NDArray, *, now: datetime) -> Features:
    """`rows` has the indexes' columns, end to end. Rows that are not allowed lend nothing to their neighbours."""
    lexicon = indexes[0].keywords
    if indexes[1:]:
        lexicon = bm25.Index(tuple(part for index in indexes for part in index.keywords.parts))
    alone = rows["kind"] != KINDS.index(Kind.MESSAGE)
    previous, following = rows["previous"], rows["following"]
    around = (previous, following, _at(previous, previous, -1), _at(following, following, -1))

    keywords, nearby_keywords, spread = _keywords(lexicon, query.terms, allowed, around, rows["thread"])
    cosines = np.concatenate([index.similarities(query.vector) for index in indexes])
    has_vector = allowed & ~np.isnan(cosines)
    cosine = np.where(has_vector, cosines, 0)
    # Every text is a little like every other, so only what stands out counts. Among a few rows, that is less.
    typical = cosine.sum() / (np.count_nonzero(has_vector) + 3)
    meaning = np.where(has_vector, scale(cosine, floor=typical), keywords)
    match = (keywords + meaning) / 2
    tells_when = rows["tells_when"].astype(np.float32)
    length = np.minimum(np.log1p(rows["length"], dtype=np.float32) / np.float32(np.log(FULL_TOKENS)), 1)
    return Features(
        keywords=keywords,
        coverage=lexicon.coverage(query.terms) * allowed,
        cosine=cosine,
        meaning=meaning,
        has_vector=has_vector,
        nearby_keywords=nearby_keywords,
        nearby_meaning=np.where(alone, meaning, sum(_at(meaning, turn) for turn in around) / np.float32(len(around))),
        question=_at(match * rows["asks"], previous),
        conversation=np.where(alone, match, _best_of_group(match * ~alone, rows["thread"])),
        spread=spread,
        speaker=_speaker(query, indexes[0], lexicon, rows, alone),
        date=_date(query, rows["start"], now),
        timing=tells_when * asks_when(query.text),
        substance=np.where(alone, 1, 0.7 * length + 0.18 * (previous < 0).astype(np.float32) + 0.12 * tells_when),
    )


def _at(values: NDArray, rows: NDArray, missing: int = 0) -> NDArray:
    """The values of the given rows, where row -1 is missing."""
    return np.append(values, values.dtype.type(missing)).take(rows)


def _keywords(
    lexicon: bm25.Index, terms: list[str], allowed: NDArray, around: Sequence[NDArray], threads: NDArray
) -> tuple[Scores, Scores, Scores]:
    """BM25 for each row and for each row with its neighbours, and each conversation's share of the query.

    In the last two, a term counts once however many rows have it.
    """
    own, nearby = np.zeros((2, len(lexicon)), np.float32)
    words = [term for term in dict.fromkeys(terms) if not is_word_pair(term)]
    size = -(-len(words) // MAX_FACETS) or 1
    starts = range(0, len(words), size)
    in_thread = np.zeros((len(starts), threads.max() + 1), bool)
    for facet, start in enumerate(starts):
        scores = lexicon.scores(words[start : start + size], b=LENGTH_NORMALISATION) * allowed
        own += scores
        found = np.flatnonzero(scores > 0)
        in_thread[facet, threads[found]] = True
        gains, widest = scores[found], np.append(scores, np.float32(0))
        for turn in around:
            neighbours = turn[found]
            widest[neighbours] = np.maximum(widest[neighbours], gains)
        nearby += widest[:-1]
    own += lexicon.scores(filter(is_word_pair, terms), b=LENGTH_NORMALISATION) * allowed
    worth = bm25.rarity(in_thread.sum(axis=1), in_thread.shape[1]).astype(np.float32)
    return scale(own), scale(nearby * allowed), worth @ in_thread / (worth.sum() or 1)


def _best_of_group(values: Scores, groups: NDArray) -> Scores:
    best = np.zeros(groups.max() + 1, np.float32)
    np.maximum.at(best, groups, values)
    return best.take(groups)


def _speaker(query: Query, index: MemoryIndex, lexicon: bm25.Index, rows: Rows, alone: NDArray) -> Scores:
    """Whether the person asked about said the message, or is named in the fact or summary."""
    scores = np.zeros(len(alone), np.float32)
    for place, name in enumerate(query.speakers):
        is_theirs = rows["speaker"] == index.speakers[name]
        if alone.any():
            is_theirs |= alone & (lexicon.scores(tokenize(name)) > 0)
        scores = np.maximum(scores, is_theirs * np.float32(SECOND_SPEAKER if place else 1))
    return scores


def _date(query: Query, said: NDArray, now: datetime) -> Scores:
    scores = np.zeros(len(said), np.float32)
    zone = timezone.get_current_timezone()
    for period in named_periods(query.text, today=now.astimezone(zone).date()):
        start, end = (datetime.combine(day, time(), zone).timestamp() for day in period)
        halvings = np.maximum((start - said) / HALF_LIFE_BEFORE, (said - end) / HALF_LIFE_AFTER)
        near = np.flatnonzero(halvings < 6)
        scores[near] = np.maximum(scores[near], np.exp2(-np.maximum(halvings[near], 0)))
    return scores


def _rerank(
    rows: NDArray[np.intp],
    scores: Scores,
    index: MemoryIndex,
    features: Features,
    query: Vectors | None,
    allowed: NDArray,
) -> NDArray[np.intp]:
    """The rows, which come best first, in a better order."""
    measured = _rerank_features(rows, scores, index, features, query, allowed)
    merit = np.log(scores) + sum(RERANK_WEIGHTS[name] * values for name, values in measured.items())
    return rows[np.argsort(-merit, kind="stable")]


def _rerank_features(
    rows: NDArray[np.intp],
    scores: Scores,
    index: MemoryIndex,
    features: Features,
    query: Vectors | None,
    allowed: NDArray,
) -> dict[str, Scores]:
    measured = {
        "keywords": features.keywords[rows],
        "speaker": features.speaker[rows],
        "date": features.date[rows],
        "timing": features.timing[rows],
        "question": features.question[rows],
        "spread": features.spread[index.columns["thread"][rows]],
        "names": np.log1p(index.columns["names"][rows], dtype=np.float32),
        "ends_asking": index.columns["ends_asking"][rows],
    }
    has_vector = features.has_vector[rows]
    if query is not None and has_vector.any():
        for name, values in _vector_features(rows, scores, index, query, allowed).items():
            # A message that is not embedded yet gains as much as the others do on average.
            measured[name] = np.where(has_vector, values, values[has_vector].mean())
    return measured


def _vector_features(
    rows: NDArray[np.intp], scores: Scores, index: MemoryIndex, query: Vectors, allowed: NDArray
) -> dict[str, Scores]:
    previous, following = index.columns["previous"], index.columns["following"]
    before = previous[rows]
    turns = np.stack([rows, before, np.where(before < 0, -1, previous[before]), following[rows]])
    scales = index.columns["scale"][turns] * ((turns >= 0) & allowed[turns])
    vectors = index.vectors.take(turns, axis=0, mode="clip") * scales[..., None]
    # What all of a person's talk has in common is taken out, so that what is left is each message's subject.
    common = vectors.sum(axis=(0, 1)) / (np.count_nonzero(scales) + PRIOR_ROWS)
    own, *around = unit(vectors - common) * (scales > 0)[..., None]
    in_context = unit(own + sum(share * turn for share, turn in zip(TURNS, around, strict=True)))
    best = unit(scores[:FEEDBACK_HITS] ** 2 @ own[:FEEDBACK_HITS])
    likeness = np.sort(np.vecdot(own[:, None], own), axis=1)[:, :-1]
    return {
        "in_context": in_context @ unit(query - common),
        # A question with several answers is helped by what its best hits are about.
        "like_the_best": own @ best,
        # A reply that only echoes tells little, and so does what many other messages say too.
        "like_the_last_turn": np.vecdot(own, around[0]),
        "commonplace": likeness[:, -ALIKE:].mean(axis=1),
    }
