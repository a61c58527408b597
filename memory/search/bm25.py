"""BM25 keyword scores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memory.search.postings import Postings, term_ids
from memory.search.tokens import is_word_pair

K1 = 0.9
B = 0.75
PAIR_WEIGHT = 0.3

# A query is its tokens, or a weight for each term.
Query = Iterable[str] | Mapping[str, float]


def weigh(query: Query) -> Mapping[str, float]:
    if isinstance(query, Mapping):
        return query
    return {term: PAIR_WEIGHT if is_word_pair(term) else 1.0 for term in query}


def rarity(found_in: NDArray, total: int) -> NDArray[np.float64]:
    """Inverse document frequency, in the form that is never negative."""
    return np.log1p((total - found_in + 0.5) / (found_in + 0.5))


def saturate(counts: NDArray, relative_lengths: NDArray, *, k1: float | NDArray = K1, b: float = B) -> NDArray:
    """What a term is worth in a text: repeats add less and less, and a long text needs more of them."""
    return counts * np.float32(k1 + 1) / (counts + k1 * (1 - b + b * relative_lengths))


@dataclass(frozen=True, eq=False)
class Index:
    """Immutable, so threads can share it. Rows are numbered in the order in which their texts were added."""

    parts: tuple[Postings, ...] = ()

    @classmethod
    def build(cls, texts: Iterable[Sequence[str]]) -> Self:
        return cls((Postings.build(texts),))

    def extended(self, texts: Iterable[Sequence[str]]) -> Self:
        """This index and more texts. Only parts of like size are joined, so a small addition stays cheap."""
        parts = [*self.parts, Postings.build(texts)]
        while len(parts) > 1 and len(parts[-2]) <= 4 * len(parts[-1]):
            parts[-2:] = [Postings.join(parts[-2:])]
        return type(self)(tuple(parts))

    def only(self, kept: NDArray[np.bool_]) -> Self:
        """The chosen rows, numbered afresh, in one part."""
        joined = Postings.join(self.parts)
        return type(self)((joined if kept.all() else joined.only(kept),))

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def scores(self, query: Query, *, k1: float = K1, b: float = B) -> NDArray[np.float32]:
        """One score a row; 0 where the row has no term of the query."""
        worth, terms, rows, counts = self._find(weigh(query))
        gains = worth[terms] * saturate(counts, self._relative_lengths[rows], k1=k1, b=b)
        return np.bincount(rows, gains, minlength=len(self)).astype(np.float32)

    def coverage(self, query: Query) -> NDArray[np.float32]:
        """The share of the query's terms that each row holds, from 0 to 1, with rare terms counting for more."""
        worth, terms, rows, _ = self._find({term: 1.0 for term in query if not is_word_pair(term)})
        return (np.bincount(rows, worth[terms], minlength=len(self)) / (worth.sum() or 1)).astype(np.float32)

    def _find(self, weights: Mapping[str, float]) -> tuple[NDArray, NDArray, NDArray, NDArray]:
        ids = term_ids(weights)
        found, offset = [], 0
        for part in self.parts or (Postings.build([]),):
            terms, rows, counts = part.find(ids)
            found.append((terms, rows + offset, counts))
            offset += len(part)
        terms, rows, counts = map(np.concatenate, zip(*found, strict=True))
        worth = rarity(np.bincount(terms, minlength=len(ids)), offset) * list(weights.values())
        return worth, terms, rows, counts

    @cached_property
    def _relative_lengths(self) -> NDArray[np.float32]:
        lengths = np.concatenate([np.empty(0, np.float32), *(part.lengths for part in self.parts)])
        return lengths / lengths.mean() if lengths.any() else lengths
