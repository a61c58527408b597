"""Keyword evidence for texts that are indexed in pieces.

Postings are kept by piece and summed by text here. A text is then scored both whole, which suits a question whose
terms are spread over it, and by its best piece, which keeps one row of a long table from drowning.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memory.search import bm25
from memory.search.postings import Postings, term_ids
from memory.search.tokens import is_asking, is_word_pair, is_word_part, tokenize

WORD_PAIR_WEIGHT = 0.4
ASKING_WEIGHT = 0.2
# Whether a word occurs says nearly all. A character also occurs by chance, so its repeats say more.
WORD_K1 = 0.3
CHARACTER_K1 = 1.2
B = 0.95
# A few words that all match are usually a heading, not an answer, so shortness is rewarded only down to here.
SHORTEST = 0.4
# Pieces are cut to one size, which among short texts would pass for wordiness.
LONGEST_PIECE = 1.0
# A term that repeats wherever it occurs names a topic. An equally rare one that never does is a turn of phrase.
TOPIC_BONUS = 0.8


@dataclass(frozen=True, eq=False)
class Corpus:
    """The part of an index that one search may see. Statistics come from it alone, so hidden texts sway nothing."""

    postings: Postings
    owners: NDArray[np.int32]  # The text of each piece, ascending.
    visible: NDArray[np.bool_] | None  # By piece. None when all are.
    size: int
    text_lengths: NDArray[np.float32]  # Both relative to the mean text.
    piece_lengths: NDArray[np.float32]

    @classmethod
    def of(cls, postings: Postings, owners: NDArray[np.int32], visible_texts: NDArray[np.bool_]) -> Self:
        lengths = np.bincount(owners, postings.lengths, minlength=len(visible_texts)).astype(np.float32)
        size = int(visible_texts.sum())
        mean = float(lengths[visible_texts].sum()) / max(size, 1) or 1.0
        visible = None if visible_texts.all() else visible_texts[owners]
        text_lengths = np.maximum(lengths / mean, SHORTEST)
        piece_lengths = np.clip(postings.lengths / mean, SHORTEST, LONGEST_PIECE)
        return cls(postings, owners, visible, size, text_lengths, piece_lengths)

    def find(self, terms: list[str]) -> tuple[NDArray, NDArray, NDArray]:
        positions, pieces, counts = self.postings.find(term_ids(terms))
        if self.visible is None:
            return positions, pieces, counts
        kept = self.visible.take(pieces)
        return positions[kept], pieces[kept], counts[kept]

    def pieces_of(self, texts: NDArray) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """All the pieces of these texts, and where each text's run of them starts."""
        wanted = texts.astype(self.owners.dtype)
        firsts = self.owners.searchsorted(wanted)
        sizes = self.owners.searchsorted(wanted, side="right") - firsts
        starts = np.cumsum(sizes) - sizes
        return np.arange(sizes.sum()) + np.repeat(firsts - starts, sizes), starts


@dataclass(frozen=True, eq=False)
class Occurrences:
    """Where a query's terms occur. `terms`, `rows` and `gains` run in parallel, and `scores` has an entry a row."""

    terms: NDArray
    rows: NDArray
    gains: NDArray
    scores: NDArray
    width: int

    def table(self, rows: NDArray) -> NDArray[np.float32]:
        """What each term gains in each of these rows, in an array shaped like `rows` with an axis for the terms."""
        distinct, places = np.unique(rows, return_inverse=True)
        wanted = np.zeros(len(self.scores), dtype=bool)
        wanted[distinct] = True
        found = np.flatnonzero(wanted.take(self.rows))
        table = np.zeros((len(distinct), self.width), dtype=np.float32)
        table[distinct.searchsorted(self.rows[found]), self.terms[found]] = self.gains[found]
        return table[places]


@dataclass(frozen=True, eq=False)
class Matches:
    worth: NDArray  # By term.
    telling: NDArray  # By term: its rarity, or 0 for a term that says nothing of its own about the subject.
    by_text: Occurrences
    by_piece: Occurrences


def match(query: str, corpus: Corpus) -> Matches:
    vocabulary = list(dict.fromkeys(tokenize(query)))
    k1 = np.array([CHARACTER_K1 if is_word_part(term) else WORD_K1 for term in vocabulary], dtype=np.float32)
    pairs = np.array([is_word_pair(term) for term in vocabulary], dtype=bool)
    asking = np.array([is_asking(term) for term in vocabulary], dtype=bool)

    piece_terms, pieces, piece_counts = corpus.find(vocabulary)
    terms, texts, counts = _sum_by_text(piece_terms, corpus.owners.take(pieces), piece_counts)
    found_in, occurrences = (np.bincount(terms, weights, minlength=len(vocabulary)) for weights in (None, counts))
    rarity = bm25.rarity(found_in, corpus.size)
    topicality = 1 + TOPIC_BONUS * np.log(np.minimum((occurrences + 1) / (found_in + 1), np.e))
    worth = rarity * topicality * np.where(pairs, WORD_PAIR_WEIGHT, 1) * np.where(asking, ASKING_WEIGHT, 1)

    def scored(terms: NDArray, rows: NDArray, counts: NDArray, lengths: NDArray) -> Occurrences:
        gains = bm25.saturate(counts, lengths.take(rows), k1=k1.take(terms), b=B)
        scores = np.bincount(rows, worth.take(terms) * gains, minlength=len(lengths))
        return Occurrences(terms, rows, gains, scores, width=len(vocabulary))

    return Matches(
        worth=worth,
        telling=rarity * ~(pairs | asking),
        by_text=scored(terms, texts, counts, corpus.text_lengths),
        by_piece=scored(piece_terms, pieces, piece_counts, corpus.piece_lengths),
    )


def _sum_by_text(terms: NDArray, texts: NDArray, counts: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    is_last = np.ones(len(terms), dtype=bool)
    is_last[:-1] = (texts[1:] != texts[:-1]) | (terms[1:] != terms[:-1])
    ends = np.flatnonzero(is_last)
    totals = np.diff(np.cumsum(counts, dtype=np.int64)[ends], prepend=0)
    return terms[ends], texts[ends], totals.astype(np.float32)
