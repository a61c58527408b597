"""Combines scores of different kinds. A weighted sum of scaled scores ranks better than fusing ranks."""

import numpy as np
from numpy.typing import NDArray


def scale(scores: NDArray, *, floor: float = 0.0) -> NDArray:
    """Map `floor` and below to 0 and the best score to 1."""
    above = np.maximum(scores - floor, 0)
    return above / (above.max(initial=0) or 1)


def best(scores: NDArray, limit: int) -> NDArray[np.intp]:
    """The positions of the highest positive scores, best first. Equal scores keep their order."""
    rows = np.flatnonzero(scores > 0)
    if len(rows) > limit > 0:
        positive = scores[rows]
        rows = rows[positive >= np.partition(positive, -limit)[-limit]]
    return rows[np.argsort(-scores[rows], kind="stable")[:limit]]
