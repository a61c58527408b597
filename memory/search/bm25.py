"""BM25 keyword scores over an inverted index. The index is five flat arrays, so it can be mapped from disk."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memory.search.tokens import is_word_pair

MAX_COUNT = np.iinfo(np.uint8).max  # BM25 has long since stopped rewarding repeats by then.

K1 = 0.9
B = 0.75
PAIR_WEIGHT = 0.3

# A query is its tokens, or a weight for each term.
Query = Iterable[str] | Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Postings:
    """`terms[i]` occurs in the texts `rows[starts[i]:starts[i + 1]]`, which ascend, as often as `counts` says."""

    terms: NDArray[np.uint64]
    starts: NDArray[np.int64]
    rows: NDArray[np.int32]
    counts: NDArray[np.uint8]
    lengths: NDArray[np.float32]

    @classmethod
    def build(cls, texts: Iterable[Sequence[str]]) -> Self:
        numbers: dict[str, int] = {}
        terms: list[int] = []
        counts: list[int] = []
        distinct, lengths = [], []
        for tokens in texts:
            tally = Counter(tokens)
            terms += [numbers[term] if term in numbers else numbers.setdefault(term, len(numbers)) for term in tally]
            counts += tally.values()
            distinct.append(len(tally))
            lengths.append(len(tokens))
        return cls._invert(
            term_ids(numbers)[np.array(terms, dtype=np.intp)],
            np.repeat(np.arange(len(lengths), dtype=np.int32), distinct),
            np.minimum(counts, MAX_COUNT).astype(np.uint8),
            np.array(lengths, dtype=np.float32),
        )

    @classmethod
    def join(cls, parts: Sequence["Postings"]) -> Self:
        """One index of all the parts' texts, in order."""
        if not parts:
            return cls.build([])
        offsets = np.cumsum([0, *map(len, parts[:-1])], dtype=np.int32)
        return cls._invert(
            np.concatenate([np.repeat(part.terms, np.diff(part.starts)) for part in parts]),
            np.concatenate([part.rows + offset for part, offset in zip(parts, offsets, strict=True)]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.lengths for part in parts]),
        )

    @classmethod
    def _invert(cls, terms: NDArray, rows: NDArray, counts: NDArray, lengths: NDArray) -> Self:
        order = np.argsort(terms, kind="stable")
        terms = terms[order]
        is_first = np.ones(len(terms), dtype=bool)
        is_first[1:] = terms[1:] != terms[:-1]
        starts = np.flatnonzero(is_first)
        return cls(terms[starts], np.append(starts, len(terms)), rows[order], counts[order], lengths)

    def only(self, kept: NDArray[np.bool_]) -> Self:
        """Without the other texts, or any trace of their terms."""
        stays = kept[self.rows]
        terms = np.repeat(self.terms, np.diff(self.starts))[stays]
        rows = (np.cumsum(kept, dtype=np.int32) - 1)[self.rows[stays]]
        return self._invert(terms, rows, self.counts[stays], self.lengths[kept])

    def __len__(self) -> int:
        return len(self.lengths)

    def find(self, ids: NDArray[np.uint64]) -> tuple[NDArray[np.intp], NDArray[np.int32], NDArray[np.uint8]]:
        """Every occurrence of the terms, as parallel arrays: the term's position in `ids`, the row, the count."""
        starts = self.starts[self.terms.searchsorted(ids, side="left")]
        ends = self.starts[self.terms.searchsorted(ids, side="right")]
        spans = [slice(0, 0), *map(slice, starts.tolist(), ends.tolist())]
        return (
            np.repeat(np.arange(len(ids)), ends - starts),
            np.concatenate([self.rows[span] for span in spans]),
            np.concatenate([self.counts[span] for span in spans]),
        )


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


def term_ids(terms: Iterable[str]) -> NDArray[np.uint64]:
    """Hashes stand in for a vocabulary, which every new process would have to load."""
    return np.frombuffer(b"".join(blake2b(term.encode(), digest_size=8).digest() for term in terms), dtype="<u8")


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
