"""A second look at the best messages, with evidence that would cost too much to gather for every row.

It only changes their order. They trade scores among themselves, so they stand among facts and summaries as before.
"""

import numpy as np
from numpy.typing import NDArray

from memory.recall.index import MemoryIndex
from memory.recall.signals import Scores, Signals
from memory.search.vectors import Vectors, unit

CANDIDATES = 60
# How much of the turns around a message counts as its context: the one before, the one before that, and the next.
TURNS = (0.6, 0.5, 0.3)
FEEDBACK_HITS, ALIKE = 3, 4
# Among a few messages, what they have in common says little about what is commonplace.
PRIOR_ROWS = 20
# Each is added to the logarithm of the first score. They were fitted on the benchmark's conversations.
WEIGHTS = {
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


def review(
    rows: NDArray[np.intp],
    scores: Scores,
    index: MemoryIndex,
    signals: Signals,
    query: Vectors | None,
    allowed: NDArray,
) -> NDArray[np.intp]:
    """The rows, which come best first, in a better order."""
    evidence = weigh(rows, scores, index, signals, query, allowed)
    merit = np.log(scores) + sum(WEIGHTS[name] * values for name, values in evidence.items())
    return rows[np.argsort(-merit, kind="stable")]


def weigh(
    rows: NDArray[np.intp],
    scores: Scores,
    index: MemoryIndex,
    signals: Signals,
    query: Vectors | None,
    allowed: NDArray,
) -> dict[str, Scores]:
    evidence = {
        "keywords": signals.keywords[rows],
        "speaker": signals.speaker[rows],
        "date": signals.date[rows],
        "timing": signals.timing[rows],
        "question": signals.question[rows],
        "spread": signals.spread[index.columns["thread"][rows]],
        "names": np.log1p(index.columns["names"][rows], dtype=np.float32),
        "ends_asking": index.columns["ends_asking"][rows],
    }
    has_vector = signals.has_vector[rows]
    if query is not None and has_vector.any():
        for name, values in _by_meaning(rows, scores, index, query, allowed).items():
            # A message that is not embedded yet gains as much as the others do on average.
            evidence[name] = np.where(has_vector, values, values[has_vector].mean())
    return evidence


def _by_meaning(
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
