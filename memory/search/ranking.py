"""Orders the candidates of a search by a weighted sum of signals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memory.search import fusion
from memory.search.keywords import Corpus, Matches
from memory.search.vectors import Vectors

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
class Ranking:
    """Parallel arrays, one entry a candidate."""

    texts: NDArray
    scores: NDArray
    best_pieces: NDArray  # Counted from the text's first piece.
    coverage: NDArray
    similarity: NDArray


def candidates(corpus: Corpus, matches: Matches, meaning: Meaning | None, *, limit: int) -> NDArray:
    found: list[NDArray] = [
        fusion.best(matches.by_text.scores, max(limit, CANDIDATES)),
        corpus.owners[fusion.best(matches.by_piece.scores, PIECE_CANDIDATES)],
    ]
    if meaning:
        found.append(corpus.owners[meaning.nearest])
    if meaning and meaning.glossed is not None:
        found.append(fusion.best(meaning.glossed, GLOSSED_CANDIDATES))
    return np.unique(np.concatenate(found))


def rank(texts: NDArray, corpus: Corpus, sources: NDArray, matches: Matches, meaning: Meaning | None) -> Ranking:
    """Score at least one distinct text. `sources` numbers the document of every text in the index."""
    pieces, starts = corpus.pieces_of(texts)
    cosines, closeness = meaning.compare(pieces) if meaning else (np.full(len(pieces), np.nan), np.zeros(len(pieces)))

    own, lent = _terms_in_and_around(texts, sources, matches)
    leaders = own[fusion.best(matches.by_text.scores[texts], LEADERS)]
    worth = matches.worth * (1 - CROWD_DISCOUNT * (leaders > 0).sum(axis=0) / LEADERS)
    piece_keywords = matches.by_piece.table(pieces) @ worth
    keywords = np.maximum(own @ worth, PIECE_SHARE * np.maximum.reduceat(piece_keywords, starts))
    top = keywords.max() or 1

    coverage = (own > 0) @ matches.telling / (matches.telling.sum() or 1)
    closest, wording = np.maximum.reduceat(closeness, starts), keywords / top
    if meaning and (foreign := np.logical_and.reduceat(meaning.is_foreign(pieces), starts)).any():
        wording = _across_languages(wording, closest, coverage, foreign)
        if meaning.glossed is not None:
            wording[foreign] = _blend(wording[foreign], meaning.glossed[texts[foreign]])
    direct = wording + MEANING_WEIGHT * closest
    return Ranking(
        texts=texts,
        scores=direct + CONTEXT_WEIGHT * (lent @ worth) / top + _company(texts, sources, direct),
        best_pieces=_best_of_runs(piece_keywords / top + MEANING_WEIGHT * closeness, starts),
        coverage=coverage,
        similarity=np.fmax.reduceat(cosines, starts),
    )


def _across_languages(wording: NDArray, closeness: NDArray, coverage: NDArray, foreign: NDArray) -> NDArray:
    """A text in another language cannot share the query's words, so its meaning stands in for them.

    Some text in the query's own language always shares the most words. That counts only as far as a text in that
    language is also the closest in meaning, or has much of the query. Then it also goes before any translation.
    Where no text has the words, meaning stands in for them in both languages.
    """
    lead = (closeness / (closeness.max() or 1)) ** 2
    at_home = coverage[~foreign].max(initial=0)
    trust = min(max(lead[~foreign].max(initial=0), 2 * at_home), 1)
    # Names and numbers are the same in both languages.
    shared = coverage[foreign].max()
    own = np.maximum(trust * wording, (1 - 4 * at_home) * lead)
    return np.where(foreign, shared * wording + (1 - shared) * (1 - at_home / 2) * lead, own)


def _blend(scores: NDArray, others: NDArray) -> NDArray:
    """Order by both in equal parts, and keep the best score as it was."""
    return fusion.scale(fusion.scale(scores) + fusion.scale(others)) * scores.max()


def _terms_in_and_around(texts: NDArray, sources: NDArray, matches: Matches) -> tuple[NDArray, NDArray]:
    """What each term gains in each text, and how much more it gains in a neighbour."""
    around = np.clip(texts[:, None] + NEIGHBOURS, 0, len(sources) - 1)
    reach = (sources[around] == sources[texts, None]) * NEIGHBOUR_DECAY ** np.abs(NEIGHBOURS)
    gains = matches.by_text.table(around) * reach[:, :, None].astype(np.float32)
    own = gains[:, len(NEIGHBOURS) // 2]
    return own, gains.max(axis=1) - own


def _company(texts: NDArray, sources: NDArray, scores: NDArray) -> NDArray:
    """What each text earns from the other candidates near it and in its document."""
    together = sources[texts, None] == sources[texts]
    near = together & (np.abs(texts[:, None] - texts) <= VICINITY)
    support = together @ np.maximum(scores - scores.max() / 2, 0)
    return VICINITY_WEIGHT * (near * scores).max(axis=1) + SOURCE_WEIGHT * np.log1p(support)


def _best_of_runs(scores: NDArray, starts: NDArray) -> NDArray:
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(scores)))
    return np.lexsort((-scores, runs))[starts] - starts
