"""Orders the candidates of a search by a weighted sum of signals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memory.search import fusion
from memory.search.keywords import Corpus, Matches

CANDIDATES = 100
# How a text's best piece counts against the whole text.
PIECE_SHARE = 0.7
# A term that most of the leading texts hold does little to tell them apart.
LEADERS = 20
CROWD_DISCOUNT = 0.3
# A rule often leaves its subject to the rules beside it, so they lend it the terms that it lacks.
NEIGHBOURS = np.arange(-3, 4)
NEIGHBOUR_DECAY = 0.85
# An answer tends to lie near the other good matches.
VICINITY = 6

MEANING_WEIGHT = 0.7
CONTEXT_WEIGHT = 0.2
VICINITY_WEIGHT = 0.2


@dataclass(frozen=True)
class Meaning:
    """What the embedder makes of a query."""

    nearest: NDArray  # Pieces.
    cosines: Callable[[NDArray], NDArray]  # Of any pieces; NaN for one that has no vector.
    typical: float  # The cosine of an unrelated piece, which differs widely between models.


@dataclass(frozen=True, eq=False)
class Ranking:
    """Parallel arrays, one entry a candidate."""

    texts: NDArray
    scores: NDArray
    best_pieces: NDArray  # Counted from the text's first piece.
    coverage: NDArray
    similarity: NDArray


def candidates(corpus: Corpus, matches: Matches, meaning: Meaning | None, *, limit: int) -> NDArray:
    found = [
        fusion.best(matches.text_scores, max(limit, CANDIDATES)),
        corpus.owners[fusion.best(matches.piece_scores, LEADERS)],
    ]
    return np.unique(np.concatenate([*found, corpus.owners[meaning.nearest]] if meaning else found))


def rank(texts: NDArray, corpus: Corpus, sources: NDArray, matches: Matches, meaning: Meaning | None) -> Ranking:
    """Score at least one distinct text. `sources` numbers the document of every text in the index."""
    pieces, starts = corpus.pieces_of(texts)
    piece_keywords = matches.piece_scores[pieces] / (matches.text_scores[texts].max() or 1)
    cosines = meaning.cosines(pieces) if meaning else np.full(len(pieces), np.nan)
    typical = min(meaning.typical, 0.99) if meaning else 0
    piece_meaning = MEANING_WEIGHT * np.fmax((cosines - typical) / (1 - typical), 0)

    own, lent = _terms_in_and_around(texts, sources, matches)
    leaders = own[fusion.best(matches.text_scores[texts], LEADERS)]
    worth = matches.worth * (1 - CROWD_DISCOUNT * (leaders > 0).sum(axis=0) / LEADERS)
    whole = own @ worth
    top = whole.max() or 1
    keywords = np.maximum(whole / top, PIECE_SHARE * np.maximum.reduceat(piece_keywords, starts))

    direct = keywords + np.maximum.reduceat(piece_meaning, starts)
    near = (sources[texts, None] == sources[texts]) & (np.abs(texts[:, None] - texts) <= VICINITY)
    scores = direct + CONTEXT_WEIGHT * (lent @ worth) / top + VICINITY_WEIGHT * (near * direct).max(axis=1)
    return Ranking(
        texts=texts,
        scores=scores,
        best_pieces=_best_of_runs(piece_keywords + piece_meaning, starts),
        coverage=(own > 0) @ matches.telling / (matches.telling.sum() or 1),
        similarity=np.fmax.reduceat(cosines, starts),
    )


def _terms_in_and_around(texts: NDArray, sources: NDArray, matches: Matches) -> tuple[NDArray, NDArray]:
    """What each term gains in each text, and how much more it gains in a neighbour."""
    around = np.clip(texts[:, None] + NEIGHBOURS, 0, len(sources) - 1)
    reach = (sources[around] == sources[texts, None]) * NEIGHBOUR_DECAY ** np.abs(NEIGHBOURS)
    gains = matches.table(around) * reach[:, :, None].astype(np.float32)
    own = gains[:, len(NEIGHBOURS) // 2]
    return own, gains.max(axis=1) - own


def _best_of_runs(scores: NDArray, starts: NDArray) -> NDArray:
    runs = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(scores)))
    return np.lexsort((-scores, runs))[starts] - starts
