"""An inverted index held in five flat arrays, so that it can be mapped from disk without parsing."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np
from numpy.typing import NDArray

MAX_COUNT = np.iinfo(np.uint8).max  # BM25 has long since stopped rewarding repeats by then.


def term_ids(terms: Iterable[str]) -> NDArray[np.uint64]:
    """Hashes stand in for a vocabulary, which every new process would have to load."""
    return np.frombuffer(b"".join(blake2b(term.encode(), digest_size=8).digest() for term in terms), dtype="<u8")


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
