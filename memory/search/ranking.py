"""Ranks texts that are indexed in pieces, by their keywords and their meaning.

`match` scores the keywords of each text twice. The whole text suits a question whose terms are spread over it, and its
best piece keeps one row of a long table from drowning. `candidates` picks the texts that are worth a closer look, and
`rank` orders them by a weighted sum of scaled scores, which ranks better than fusing ranks does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memory.search import bm25
from memory.search.bm25 import Postings, term_ids
from memory.search.tokens import is_asking, is_word_pair, is_word_part, tokenize
from memory.search.vectors import Vectors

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

CANDIDATES = 100
PIECE_CANDIDATES = 20
GLOSSED_CANDIDATES = 40
# How a text's best piece counts against the whole text.
PIECE_SHARE = 0.7
# A term that most of the leading texts hold does little to tell them apart.
LEADERS = 50
CROWD_DISCOUNT = 0.5
# A rule often leaves its subject to the rules beside it, so they lend it the terms that it lacks.
NEIGHBOURS = np.arange(-3, 4)
NEIGHBOUR_DECAY = 0.85
# An answer tends to lie near the other good matches, and in the document that has most of them.
VICINITY = 6
# A piece that is near the centre of all the others is near every query too.
BLAND_DISCOUNT = 0.3

MEANING_WEIGHT = 0.9
CONTEXT_WEIGHT = 0.25
VICINITY_WEIGHT = 0.25
SOURCE_WEIGHT = 0.04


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


@dataclass(frozen=True)
class Meaning:
    """What the embedder makes of a query."""

    nearest: NDArray  # Pieces.
    vector: Vectors
    centres: Vectors  # The mean vector of the pieces in the query's script, and that of the others.
    vectors_of: Callable[[NDArray], Vectors]  # Any pieces' vectors, with NaN for one that has none.
    is_foreign: Callable[[NDArray], NDArray[np.bool_]]  # Whether pieces are in another script than the query.
    cosine_across_scripts: float
    glossed: NDArray | None  # By text: how well it matches the query's keywords in the other language.

    def compare(self, pieces: NDArray) -> tuple[NDArray, NDArray]:
        """Each piece's cosine, and its closeness from 0 to 1, which is on much the same scale for every model."""
        vectors, foreign = self.vectors_of(pieces), self.is_foreign(pieces)
        side = foreign.astype(np.intp)
        scale = np.where(foreign, self.cosine_across_scripts, 1)
        cosines = np.minimum(vectors @ self.vector / scale, 1)
        blandness = np.vecdot(vectors, self.centres[side]) - np.vecdot(self.centres, self.centres)[side]
        typical = np.minimum((self.centres @ self.vector)[side] / scale, 0.99)
        return cosines, np.fmax((cosines - BLAND_DISCOUNT * blandness - typical) / (1 - typical), 0)


@dataclass(frozen=True, eq=False)
class ClauseRanking:
    """Parallel arrays, one entry a candidate."""

    texts: NDArray
    scores: NDArray
    best_pieces: NDArray
    coverage: NDArray
    similarity: NDArray


def match(query: str, corpus: Corpus) -> Matches:
    vocabulary = list(dict.fromkeys(tokenize(query)))
    k1 = np.array([CHARACTER_K1 if is_word_part(term) else WORD_K1 for term in vocabulary], dtype=np.float32)
    pairs = np.array([is_word_pair(term) for term in vocabulary], dtype=bool)
    asking = np.array([is_asking(term) for term in vocabulary], dtype=bool)

    piece_terms, pieces, piece_counts = corpus.find(vocabulary)
    terms, texts, counts = _sum_by_text(piece_terms, corpus.owners.take(pieces), piece_counts)
    found_in = np.bincount(terms, minlength=len(vocabulary))
    occurrences = np.bincount(terms, counts, minlength=len(vocabulary))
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


def candidates(corpus: Corpus, matches: Matches, meaning: Meaning | None, *, limit: int) -> NDArray:
    found: list[NDArray] = [
        best(matches.by_text.scores, max(limit, CANDIDATES)),
        corpus.owners[best(matches.by_piece.scores, PIECE_CANDIDATES)],
    ]
    if meaning:
        found.append(corpus.owners[meaning.nearest])
    if meaning and meaning.glossed is not None:
        found.append(best(meaning.glossed, GLOSSED_CANDIDATES))
    return np.unique(np.concatenate(found))


def rank(texts: NDArray, corpus: Corpus, sources: NDArray, matches: Matches, meaning: Meaning | None) -> ClauseRanking:
    """Score at least one distinct text. `sources` numbers the document of every text in the index."""
    pieces, starts = corpus.pieces_of(texts)
    cosines, closeness = meaning.compare(pieces) if meaning else (np.full(len(pieces), np.nan), np.zeros(len(pieces)))

    own, lent = _terms_in_and_around(texts, sources, matches)
    leaders = own[best(matches.by_text.scores[texts], LEADERS)]
    worth = matches.worth * (1 - CROWD_DISCOUNT * (leaders > 0).sum(axis=0) / LEADERS)
    piece_keywords = matches.by_piece.table(pieces) @ worth
    keywords = np.maximum(own @ worth, PIECE_SHARE * np.maximum.reduceat(piece_keywords, starts))
    top = keywords.max() or 1

    coverage = (own > 0) @ matches.telling / (matches.telling.sum() or 1)
    closest, wording = np.maximum.reduceat(closeness, starts), keywords / top
    if meaning:
        foreign = np.logical_and.reduceat(meaning.is_foreign(pieces), starts)
        if foreign.any():
            wording = _across_languages(wording, closest, coverage, foreign)
        if foreign.any() and meaning.glossed is not None:
            wording[foreign] = _blend(wording[foreign], meaning.glossed[texts[foreign]])
    direct = wording + MEANING_WEIGHT * closest
    return ClauseRanking(
        texts=texts,
        scores=direct + CONTEXT_WEIGHT * (lent @ worth) / top + _support_from_others(texts, sources, direct),
        best_pieces=pieces[_best_of_runs(piece_keywords / top + MEANING_WEIGHT * closeness, starts)],
        coverage=coverage,
        similarity=np.fmax.reduceat(cosines, starts),
    )


def best(scores: NDArray, limit: int) -> NDArray[np.intp]:
    """The positions of the highest positive scores, best first. Equal scores keep their order."""
    rows = np.flatnonzero(scores > 0)
    if len(rows) > limit > 0:
        positive = scores[rows]
        rows = rows[positive >= np.partition(positive, -limit)[-limit]]
    return rows[np.argsort(-scores[rows], kind="stable")[:limit]]


def scale(scores: NDArray, *, floor: float = 0.0) -> NDArray:
    """Map `floor` and below to 0 and the best score to 1."""
    above = np.maximum(scores - floor, 0)
    return above / (above.max(initial=0) or 1)


def _sum_by_text(terms: NDArray, texts: NDArray, counts: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    is_last = np.ones(len(terms), dtype=bool)
    is_last[:-1] = (texts[1:] != texts[:-1]) | (terms[1:] != terms[:-1])
    ends = np.flatnonzero(is_last)
    totals = np.diff(np.cumsum(counts, dtype=np.int64)[ends], prepend=0)
    return terms[ends], texts[ends], totals.astype(np.float32)


def _across_languages(wording: NDArray, closeness: NDArray, coverage: NDArray, foreign: NDArray) -> NDArray:
    """A text in another language cannot share the query's words, so its meaning stands in for them.

    Some text in the query's own language always shares the most words. That counts only as far as a text in that
    language is also the closest in meaning, or has much of the query. Then it also goes before any translation.
    Where no text has the words, meaning stands in for them in both languages.
    """
    lead = (closeness / (closeness.max() or 1)) ** 2
    best_native = coverage[~foreign].max(initial=0)
    trust = min(max(lead[~foreign].max(initial=0), 2 * best_native), 1)
    # Names and numbers are the same in both languages.
    shared = coverage[foreign].max()
    own = np.maximum(trust * wording, (1 - 4 * best_native) * lead)
    return np.where(foreign, shared * wording + (1 - shared) * (1 - best_native / 2) * lead, own)


def _blend(scores: NDArray, others: NDArray) -> NDArray:
    """Order by both in equal parts, and keep the best score as it was."""
    return scale(scale(scores) + scale(others)) * scores.max()


def _terms_in_and_around(texts: NDArray, sources: NDArray, matches: Matches) -> tuple[NDArray, NDArray]:
    """What each term gains in each text, and how much more it gains in a neighbour."""
    around = np.clip(texts[:, None] + NEIGHBOURS, 0, len(sources) - 1)
    reach = (sources[around] == sources[texts, None]) * NEIGHBOUR_DECAY ** np.abs(NEIGHBOURS)
    gains = matches.by_text.table(around) * reach[:, :, None].astype(np.float32)
    own = gains[:, len(NEIGHBOURS) // 2]
    return own, gains.max(axis=1) - own


def _support_from_others(texts: NDArray, sources: NDArray, scores: NDArray) -> NDArray:
    """What each text earns from the other candidates near it and in its document."""
    together = sources[texts, None] == sources[texts]
    near = together & (np.abs(texts[:, None] - texts) <= VICINITY)
    support = together @ np.maximum(scores - scores.max() / 2, 0)
    return VICINITY_WEIGHT * (near * scores).max(axis=1) + SOURCE_WEIGHT * np.log1p(support)


def _best_of_runs(scores: NDArray, starts: NDArray) -> NDArray:
    """The position of the best score from each start up to the next."""
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(scores)))
    return np.lexsort((-scores, runs))[starts]
