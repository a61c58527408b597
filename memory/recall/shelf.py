"""One bank's index in this process. Rows are appended, changed in place or struck out, never moved."""

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from memory.recall.dates import tells_when
from memory.recall.recollections import Kind
from memory.search import bm25
from memory.search.tokens import tokenize
from memory.search.vectors import Vectors
from memory.text import estimate_tokens

T = TypeVar("T")

KINDS = list(Kind)
COLUMNS: dict[str, DTypeLike] = {
    "present": bool,
    "embedded": bool,
    "kind": np.int8,
    "text_hash": np.int64,
    "start": np.float64,
    "end": np.float64,
    "stated": np.float64,
    "importance": np.float32,
    "length": np.int32,
    "asks": bool,
    "tells_when": bool,
    "speaker": np.int32,  # Numbered from 1 within the shelf, as conversations are.
    "conversation": np.intp,
    "order": np.int64,
    "previous": np.intp,  # The row of the message before, or -1.
    "following": np.intp,
}


@dataclass(frozen=True, slots=True)
class Item:
    """A fact, message or summary, as the index sees it. Times are seconds since the epoch."""

    pk: Hashable
    text: str
    start: float
    stated: float
    end: float = math.inf
    importance: float = 0.5
    conversation: int = 0
    order: int = 0
    speaker: str = ""
    labels: frozenset[str] = frozenset()


class Shelf:
    def __init__(self) -> None:
        self.positions: dict[Kind, dict[Hashable, int]] = {kind: {} for kind in Kind}
        self.pks: list[Hashable] = []
        self.labels: list[frozenset[str]] = []
        self.speakers = {"": 0}
        self.conversations = {0: 0}
        self.keywords = bm25.Index()
        self._rows = {name: np.zeros(0, dtype) for name, dtype in COLUMNS.items()}
        self._vectors = np.zeros((0, 0), np.float32)
        self._shared_labels: dict[frozenset[str], frozenset[str]] = {}

    def __len__(self) -> int:
        return len(self.pks)

    @property
    def rows(self) -> dict[str, NDArray]:
        return {name: column[: len(self)] for name, column in self._rows.items()}

    @property
    def is_mostly_struck(self) -> bool:
        return 2 * sum(map(len, self.positions.values())) < len(self)

    def put(self, kind: Kind, items: Sequence[Item]) -> None:
        """Add the items, or update those that are here."""
        if not items:
            return
        positions = self.positions[kind]
        vectors = self._strike_reworded(kind, items)
        if fresh := [item for item in items if item.pk not in positions]:
            self.keywords = self.keywords.extended(tokenize(item.text) for item in fresh)
            positions.update((item.pk, row) for row, item in enumerate(fresh, start=len(self)))
            self.pks += (item.pk for item in fresh)
            self.labels += (item.labels for item in fresh)
            self._rows = {name: _with_room(column, len(self)) for name, column in self._rows.items()}
        rows = [positions[item.pk] for item in items]
        for row, item in zip(rows, items, strict=True):
            self.labels[row] = self._shared_labels.setdefault(item.labels, item.labels)
        for column in ("order", "start", "end", "stated", "importance"):
            self._rows[column][rows] = [getattr(item, column) for item in items]
        self._rows["speaker"][rows] = [_number(self.speakers, item.speaker) for item in items]
        self._rows["conversation"][rows] = [_number(self.conversations, item.conversation) for item in items]
        self._rows["previous"][rows] = self._rows["following"][rows] = -1
        self._rows["asks"][rows] = ["?" in item.text or "？" in item.text for item in items]
        self._rows["tells_when"][rows] = [tells_when(item.text) for item in items]
        self._rows["length"][rows] = [estimate_tokens(item.text) for item in items]
        self._rows["text_hash"][rows] = [hash(item.text) for item in items]
        self._rows["kind"][rows] = KINDS.index(kind)
        self._rows["present"][rows] = True
        for pk, vector in vectors.items():
            self.put_vector(kind, pk, vector)
        if kind is Kind.MESSAGE:
            self._link_messages()

    def put_vector(self, kind: Kind, pk: Hashable, vector: Vectors) -> None:
        if (row := self.positions[kind].get(pk)) is None:
            return
        if not len(vector):
            self._rows["embedded"][row] = False
            return
        if self._vectors.shape[1] != len(vector):
            self._vectors = np.zeros((0, len(vector)), np.float32)
            self._rows["embedded"][:] = False
        self._vectors = _with_room(self._vectors, len(self))
        self._vectors[row] = vector
        self._rows["embedded"][row] = True

    def strike(self, kind: Kind, pks: Iterable[Hashable]) -> None:
        rows = [self.positions[kind].pop(pk) for pk in pks]
        self._rows["present"][rows] = False
        if kind is Kind.MESSAGE:
            self._link_messages()

    def vector(self, row: int) -> Vectors | None:
        return self._vectors[row] if self._rows["embedded"][row] else None

    def similarities(self, vector: Vectors | None) -> NDArray[np.float32]:
        """The cosine of each row to the vector, or NaN where one of the two is missing."""
        cosines = np.full(len(self), np.nan, np.float32)
        if vector is not None and self._vectors.shape[1] == len(vector):
            vectors = self._vectors[: len(self)]
            # A matrix product would wake BLAS's threads, which on a busy machine costs more than they save.
            np.copyto(cosines[: len(vectors)], np.vecdot(vectors, vector), where=self._rows["embedded"][: len(vectors)])
        return cosines

    def _strike_reworded(self, kind: Kind, items: Sequence[Item]) -> dict[Hashable, Vectors]:
        """A fact that gains a key or a label needs a new row for those words. Return the vectors to carry over."""
        positions, hashes = self.positions[kind], self._rows["text_hash"]
        known = (item for item in items if item.pk in positions)
        rows = {item.pk: positions[item.pk] for item in known if hashes[positions[item.pk]] != hash(item.text)}
        if rows:
            self.strike(kind, rows)
        return {pk: vector for pk, row in rows.items() if (vector := self.vector(row)) is not None}

    def _link_messages(self) -> None:
        rows = self.rows
        messages = np.flatnonzero(rows["present"] & (rows["kind"] == KINDS.index(Kind.MESSAGE)))
        messages = messages[np.lexsort([rows[column][messages] for column in ("order", "start", "conversation")])]
        adjacent = np.diff(rows["conversation"][messages]) == 0
        earlier, later = messages[:-1][adjacent], messages[1:][adjacent]
        rows["previous"][:] = rows["following"][:] = -1
        rows["previous"][later], rows["following"][earlier] = earlier, later


def _number(numbers: dict[T, int], name: T) -> int:
    return numbers.setdefault(name, len(numbers))


def _with_room(array: NDArray, length: int) -> NDArray:
    """Growing by a quarter at a time keeps a write from copying the whole index."""
    if length <= len(array):
        return array
    grown = np.zeros((length + length // 4, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
