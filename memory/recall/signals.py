"""The evidence that each row answers a query, as arrays of numbers from 0 to 1.

A message is a fragment: its subject is often named in the turns around it, and its speaker and date are not in its
words at all. A fact or a summary stands alone, so it is its own context.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time

import numpy as np
from django.utils import timezone
from numpy.typing import NDArray

from memory.recall.dates import asks_when, named_periods
from memory.recall.index import KINDS, MemoryIndex, Rows
from memory.recall.queries import Query
from memory.recall.recollections import Kind
from memory.search import bm25
from memory.search.fusion import scale
from memory.search.tokens import is_word_pair, tokenize

Scores = NDArray[np.float32]

DAY = 86_400
# Messages are short, and a longer one says more rather than the same at greater length.
LENGTH_NORMALISATION = 0.4
MAX_FACETS = 8
FULL_TOKENS = 100
# People tell of a day in the days after it, and seldom before.
HALF_LIFE_BEFORE, HALF_LIFE_AFTER = 1 * DAY, 5 * DAY
SECOND_SPEAKER = 0.6


@dataclass(frozen=True, eq=False)
class Signals:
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


def gather(query: Query, indexes: Sequence[MemoryIndex], rows: Rows, allowed: NDArray, *, now: datetime) -> Signals:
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
    return Signals(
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
    signal = np.zeros(len(alone), np.float32)
    for place, name in enumerate(query.speakers):
        is_theirs = rows["speaker"] == index.speakers[name]
        if alone.any():
            is_theirs |= alone & (lexicon.scores(tokenize(name)) > 0)
        signal = np.maximum(signal, is_theirs * np.float32(SECOND_SPEAKER if place else 1))
    return signal


def _date(query: Query, said: NDArray, now: datetime) -> Scores:
    signal = np.zeros(len(said), np.float32)
    zone = timezone.get_current_timezone()
    for period in named_periods(query.text, today=now.astimezone(zone).date()):
        start, end = (datetime.combine(day, time(), zone).timestamp() for day in period)
        halvings = np.maximum((start - said) / HALF_LIFE_BEFORE, (said - end) / HALF_LIFE_AFTER)
        near = np.flatnonzero(halvings < 6)
        signal[near] = np.maximum(signal[near], np.exp2(-np.maximum(halvings[near], 0)))
    return signal
