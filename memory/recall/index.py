"""One memory's index in this process. It is all arrays, so that it is small and can be stored and read without parsing.

Rows are appended, changed in place or flagged as removed. Only `compact` moves them. `eligible` says which rows a
recall may return.
"""

import math
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from django.utils import timezone
from numpy.typing import DTypeLike, NDArray

from memory.models.facts import clean_scope, clean_type, enclosing_scopes
from memory.recall.queries import count_names, tells_when, terms_of
from memory.recall.recollections import Kind
from memory.search import bm25
from memory.search.vectors import Codes, Vectors, cosines, inverse_lengths
from memory.text import estimate_tokens, fold

KINDS = list(Kind)
NO_UUID = UUID(int=0)
COLUMNS: dict[str, DTypeLike] = {
    "present": bool,
    "kind": np.int8,
    "key": np.int64,  # See `key_of`.
    "uuid": "V16",  # A fact's id, or a message's event id.
    "event": np.int64,  # `key_of` that UUID.
    "segment": np.int64,  # Where in the archive it is, or 0 for a row of SQL.
    "checksum": np.uint32,
    "scale": np.float32,  # Makes its vector a unit vector, or is 0 if it has none.
    "start": np.float64,
    "end": np.float64,
    "stated": np.float64,
    "importance": np.float32,
    "length": np.int32,
    "asks": bool,
    "ends_asking": bool,
    "names": np.uint8,
    "tells_when": bool,
    "speaker": np.int32,  # Its place in `speakers`.
    "conversation": np.int64,
    "order": np.int64,
    # These four are set by `link`.
    "is_copy": bool,  # Another row stands for the same message.
    "thread": np.int32,  # Numbers the conversations from 1, without gaps.
    "previous": np.int32,  # The row of the message before, or -1.
    "following": np.int32,
}

Rows = dict[str, NDArray]


@dataclass(frozen=True, slots=True)
class IndexItem:
    """A fact, message or summary, as the index sees it. Times are seconds since the epoch."""

    pk: int | UUID
    text: str
    start: float
    stated: float
    uuid: UUID = NO_UUID
    end: float = math.inf
    importance: float = 0.5
    conversation: int = 0
    order: int = 0
    speaker: str = ""
    labels: frozenset[str] = frozenset()

    @property
    def checksum(self) -> int:
        return zlib.crc32("\n".join((self.text, *sorted(self.labels))).encode())


class Address(NamedTuple):
    """Where a row's text is. Facts and messages are named by their UUID, and summaries by their number."""

    kind: Kind
    id: UUID | int
    segment: int


@dataclass(frozen=True)
class MemoryState:
    """The counters that change whenever a memory does. While they stay the same, its index is current."""

    memory_id: UUID
    user_id: int | None
    revision: int
    index_revision: int
    snapshot: UUID | None
    # Each is COUNT:SUM of the rows' ids.
    messages: str
    summaries: str


@dataclass(frozen=True, kw_only=True)
class Filters:
    """Only facts have a scope, type, category or entity, so naming one leaves out messages and summaries."""

    scope: str = ""
    type: str = ""
    category: str = ""
    entity: str = ""
    since: datetime | None = None
    until: datetime | None = None
    exclude_conversation_id: int | None = None
    # Leaves out the facts in this scope and below it, and no message or summary.
    exclude_scope: str = ""

    def labels(self) -> frozenset[str]:
        wanted = {
            "scope": clean_scope(self.scope).rstrip("/"),
            "type": self.type and clean_type(self.type),
            "category": fold(self.category),
            "entity": fold(self.entity),
        }
        return frozenset(f"{name}:{value}" for name, value in wanted.items() if value)


@dataclass(eq=False)
class MemoryIndex:
    columns: Rows = field(default_factory=lambda: {name: np.zeros(0, dtype) for name, dtype in COLUMNS.items()})
    vectors: Codes = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    keywords: bm25.Index = field(default_factory=bm25.Index)
    labels: bm25.Index = field(default_factory=bm25.Index)
    speakers: dict[str, int] = field(default_factory=lambda: {"": 0})
    # The segments of the archive that it holds, each with the version of its vectors.
    segments: dict[int, str] = field(default_factory=dict)
    is_linked: bool = True

    def __len__(self) -> int:
        return len(self.keywords)

    @property
    def rows(self) -> Rows:
        size = len(self)
        return {name: column[:size] for name, column in self.columns.items()}

    @property
    def is_mostly_removed(self) -> bool:
        return 2 * int(np.count_nonzero(self.columns["present"])) < len(self)

    @property
    def has_ended_facts(self) -> bool:
        return bool(np.isfinite(self.rows["end"]).any())

    def in_sql(self, kind: Kind) -> NDArray[np.intp]:
        rows = self.rows
        return np.flatnonzero(rows["present"] & (rows["kind"] == KINDS.index(kind)) & (rows["segment"] == 0))

    def keys(self, kind: Kind) -> NDArray[np.int64]:
        return self.columns["key"][self.in_sql(kind)]

    def find(self, kind: Kind, pks: Collection[Any]) -> dict[Any, int]:
        """The row of each of these that is here and in SQL."""
        wanted = {key_of(pk): pk for pk in pks}
        rows = self.in_sql(kind)
        rows = rows[np.isin(self.columns["key"][rows], list(wanted))]
        return {wanted[key]: row for key, row in zip(self.columns["key"][rows].tolist(), rows.tolist(), strict=True)}

    def having(self, uuids: Iterable[UUID]) -> NDArray[np.bool_]:
        """Which rows are these facts or messages, in whichever tier."""
        return np.isin(self.rows["event"], [key_of(uuid) for uuid in uuids])

    def address(self, row: int) -> Address:
        kind = KINDS[self.columns["kind"][row]]
        id = int(self.columns["key"][row]) if kind is Kind.SUMMARY else UUID(bytes=self.columns["uuid"][row].tobytes())
        return Address(kind, id, int(self.columns["segment"][row]))

    def put(self, kind: Kind, items: Sequence[IndexItem]) -> None:
        """Add the items of SQL, or update those that are here."""
        known = self.find(kind, [item.pk for item in items])
        same: list[IndexItem] = []
        fresh: list[IndexItem] = []
        for item in items:
            if item.pk in known and self.columns["checksum"][known[item.pk]] == item.checksum:
                same.append(item)
            else:
                fresh.append(item)
        self._set_times([known[item.pk] for item in same], same)
        # A fact that gains a key or a label needs a new row for those words, and keeps its vector.
        added = self._append(kind, fresh)
        moved = {row: known[item.pk] for row, item in zip(added, fresh, strict=True) if item.pk in known}
        self.put_vectors({new: self.vectors[old] for new, old in moved.items() if self.columns["scale"][old]})
        self.remove(list(moved.values()))

    def put_segment(
        self, segment: int, version: str, items: Sequence[IndexItem], vectors: Mapping[UUID, Codes]
    ) -> None:
        rows = self._append(Kind.MESSAGE, items)
        self.columns["segment"][rows] = segment
        self.put_vectors(
            {row: vectors[item.uuid] for row, item in zip(rows, items, strict=True) if item.uuid in vectors}
        )
        self.segments[segment] = version

    def put_vectors(self, by_row: Mapping[int, Codes]) -> None:
        """An empty vector takes away the one that the row had."""
        self.columns["scale"][list(by_row)] = 0
        width = max(map(len, by_row.values()), default=0)
        if not width:
            return
        if self.vectors.shape[1] != width:
            self.vectors = np.zeros((0, width), np.int8)
            self.columns["scale"][:] = 0
        self.vectors = _with_room(self.vectors, len(self))
        rows = [row for row, vector in by_row.items() if len(vector) == width]
        self.vectors[rows] = [by_row[row] for row in rows]
        self.columns["scale"][rows] = inverse_lengths(self.vectors[rows])

    def remove(self, rows: Sequence[int] | NDArray[np.intp]) -> None:
        self.columns["present"][rows] = False
        if (self.columns["kind"][rows] == KINDS.index(Kind.MESSAGE)).any():
            self.is_linked = False

    def remove_segments(self, segments: Collection[int]) -> None:
        self.remove(np.flatnonzero(np.isin(self.rows["segment"], list(segments))))
        for segment in segments:
            del self.segments[segment]

    def link(self) -> None:
        """After messages have come or gone, find each one's neighbours. A row of SQL stands for its archived copy."""
        if self.is_linked:
            return
        rows = self.rows
        messages = np.flatnonzero(rows["present"] & (rows["kind"] == KINDS.index(Kind.MESSAGE)))
        if self.segments:
            rows["is_copy"][messages] = True
            messages = messages[np.argsort(rows["segment"][messages] > 0, kind="stable")]
            messages = np.sort(messages[np.unique(rows["event"][messages], return_index=True)[1]])
        rows["is_copy"][messages] = False
        messages = messages[np.lexsort([rows[column][messages] for column in ("order", "start", "conversation")])]
        opens = np.diff(rows["conversation"][messages], prepend=0) != 0
        earlier, later = messages[:-1][~opens[1:]], messages[1:][~opens[1:]]
        rows["previous"][:] = rows["following"][:] = -1
        rows["previous"][later], rows["following"][earlier] = earlier, later
        rows["thread"][:] = 0
        rows["thread"][messages] = np.cumsum(opens)
        self.is_linked = True

    def compact(self) -> None:
        """Leave nothing of the removed rows, and no spare room."""
        kept = self.rows["present"]
        self.vectors = _with_room(self.vectors, len(kept))[: len(kept)][kept]
        self.columns = {name: column[kept] for name, column in self.rows.items()}
        self.keywords, self.labels = self.keywords.only(kept), self.labels.only(kept)
        names = list(self.speakers)
        used = np.union1d(self.columns["speaker"], [0])
        self.speakers = {names[old]: new for new, old in enumerate(used)}
        self.columns["speaker"][:] = used.searchsorted(self.columns["speaker"])
        self.is_linked = False
        self.link()

    def vector(self, row: int) -> Vectors | None:
        scale = self.columns["scale"][row]
        return self.vectors[row] * scale if scale else None

    def similarities(self, vector: Vectors | None) -> NDArray[np.float32]:
        """The cosine of each row to the vector, or NaN where one of the two is missing."""
        found = np.full(len(self), np.nan, np.float32)
        if vector is not None and self.vectors.shape[1] == len(vector):
            vectors = self.vectors[: len(self)]
            scales = self.columns["scale"][: len(vectors)]
            np.copyto(found[: len(vectors)], cosines(vectors, scales, vector), where=scales > 0)
        return found

    def _append(self, kind: Kind, items: Sequence[IndexItem]) -> list[int]:
        if not items:
            return []
        rows = list(range(len(self), len(self) + len(items)))
        self.keywords = self.keywords.extended(terms_of(item.text) for item in items)
        self.labels = self.labels.extended(list(item.labels) for item in items)
        self.columns = {name: _with_room(column, len(self)) for name, column in self.columns.items()}
        values = {
            "present": True,
            "kind": KINDS.index(kind),
            "key": [key_of(item.pk) for item in items],
            "uuid": np.frombuffer(b"".join(item.uuid.bytes for item in items), COLUMNS["uuid"]),
            "event": [key_of(item.uuid) for item in items],
            "checksum": [item.checksum for item in items],
            "length": [estimate_tokens(item.text) for item in items],
            "asks": ["?" in item.text or "？" in item.text for item in items],
            "ends_asking": [item.text.rstrip().endswith(("?", "？")) for item in items],
            "names": [count_names(item.text) for item in items],
            "tells_when": [tells_when(item.text) for item in items],
            "speaker": [self.speakers.setdefault(item.speaker, len(self.speakers)) for item in items],
            "conversation": [item.conversation for item in items],
            "order": [item.order for item in items],
            "previous": -1,
            "following": -1,
        }
        for name, value in values.items():
            self.columns[name][rows] = value
        self._set_times(rows, items)
        self.is_linked &= kind is not Kind.MESSAGE
        return rows

    def _set_times(self, rows: list[int], items: Sequence[IndexItem]) -> None:
        for name in ("start", "end", "stated", "importance"):
            self.columns[name][rows] = [getattr(item, name) for item in items]


def eligible(
    index: MemoryIndex, *, kinds: Collection[Kind], as_of: datetime | None, filters: Filters
) -> NDArray[np.bool_]:
    rows = index.rows
    at = (as_of or timezone.now()).timestamp()
    has_begun = rows["start"] <= at
    if as_of is None:
        # A message dated by a clock that runs ahead has been said all the same.
        has_begun |= rows["kind"] != KINDS.index(Kind.FACT)
    allowed = rows["present"] & ~rows["is_copy"] & has_begun & (at < rows["end"])
    allowed &= np.array([kind in kinds for kind in KINDS])[rows["kind"]]
    if filters.since:
        allowed &= rows["stated"] >= filters.since.timestamp()
    if filters.until:
        allowed &= rows["start"] < filters.until.timestamp()
    if filters.exclude_conversation_id:
        allowed &= rows["conversation"] != filters.exclude_conversation_id
    if filters.exclude_scope:
        allowed &= index.labels.scores([f"scope:{clean_scope(filters.exclude_scope)}"]) == 0
    for label in filters.labels():
        allowed &= index.labels.scores([label]) > 0
    return allowed


def labels_of(*, scope: str, type: str, categories: Iterable[str], entities: Iterable[str]) -> frozenset[str]:
    return frozenset(
        [
            f"type:{type}",
            *(f"scope:{path}" for path in enclosing_scopes(scope)),
            *(f"category:{category}" for category in categories),
            *(f"entity:{fold(entity)}" for entity in entities),
        ]
    )


def key_of(pk: int | UUID) -> int:
    """A number that an array can hold: the id itself, or 63 bits of a UUID."""
    return pk if isinstance(pk, int) else (pk.int >> 64 ^ pk.int) & (2**63 - 1)


def _with_room(array: NDArray, length: int) -> NDArray:
    """Growing by a quarter at a time keeps a write from copying the whole index."""
    if length <= len(array):
        return array
    grown = np.zeros((length + length // 4, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
