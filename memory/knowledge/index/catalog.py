"""What this process knows of the knowledge base. A search takes one catalog, so it never mixes old text with new."""

import threading
from dataclasses import dataclass
from datetime import date
from functools import cached_property, lru_cache
from hashlib import sha256
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from memory.knowledge.index.disk import snapshot_of
from memory.knowledge.index.snapshot import NO_VECTOR, Snapshot, identity
from memory.knowledge.models import ChromaCollection, IndexState, Version
from memory.knowledge.models.documents import in_force
from memory.search.embedders import get_embedder
from memory.search.keywords import Corpus
from memory.search.vectors import Vectors

VECTORS_SAMPLED = 512


@dataclass(frozen=True, eq=False)
class Scope:
    """Some of a catalog's versions: those that one search may see."""

    catalog: "Catalog"
    chosen: NDArray[np.bool_]

    @cached_property
    def corpus(self) -> Corpus:
        snapshot = self.catalog.snapshot
        return Corpus.of(snapshot.postings, snapshot.piece_clauses, self.chosen[snapshot.clause_versions])

    @cached_property
    def is_embedded(self) -> bool:
        """Vectors for only some documents would push the others down, so they are used for all or for none."""
        versions = zip(self.catalog.versions, self.chosen, strict=True)
        return all(version.embedder == self.catalog.embedder_name for version, chosen in versions if chosen)

    @cached_property
    def piece_vectors(self) -> NDArray[np.int32]:
        rows, visible = self.catalog.snapshot.piece_vectors, self.corpus.visible
        return rows if visible is None else np.where(visible, rows, NO_VECTOR)

    @cached_property
    def vector_rows(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.bincount(self.piece_vectors[self.piece_vectors != NO_VECTOR]))

    @cached_property
    def rows_by_script(self) -> dict[bool, NDArray[np.intp]]:
        """The rows of the vectors of Latin text, under True, and of any other."""
        snapshot, rows = self.catalog.snapshot, self.rows_by_digest
        is_latin = np.isin(rows, snapshot.piece_vectors[snapshot.piece_is_latin], kind="table")
        return {True: rows[is_latin], False: rows[~is_latin]}

    @cached_property
    def centres(self) -> dict[bool, Vectors]:
        # Digests are as good as random, and the same in every process.
        samples = {script: rows[:VECTORS_SAMPLED] for script, rows in self.rows_by_script.items()}
        # One more in the divisor keeps a lone clause from being its own average, and so unremarkable to any query.
        vectors = self.catalog.snapshot.vectors
        return {script: vectors[rows].sum(axis=0) / np.float32(len(rows) + 1) for script, rows in samples.items()}

    @cached_property
    def rows_by_digest(self) -> NDArray[np.intp]:
        return self.vector_rows[np.argsort(self.catalog.snapshot.digests[self.vector_rows])]

    @cached_property
    def digests(self) -> NDArray[np.int64]:
        return self.catalog.snapshot.digests[self.rows_by_digest]

    @cached_property
    def fingerprint(self) -> str:
        return sha256(self.catalog.embedder_name.encode() + self.digests.tobytes()).hexdigest()

    def vectors_of(self, pieces: NDArray) -> Vectors:
        rows = self.piece_vectors[pieces]
        vectors = self.catalog.snapshot.vectors[rows]
        vectors[rows == NO_VECTOR] = np.nan
        return vectors

    def rows_of(self, digests: NDArray[np.int64]) -> NDArray[np.intp]:
        """The rows of the vectors with these digests, leaving out any that are not in this scope."""
        places = np.minimum(self.digests.searchsorted(digests), len(self.digests) - 1)
        return self.rows_by_digest[places[self.digests[places] == digests]]


class Catalog:
    def __init__(self, stamp: UUID | None, embedder_name: str) -> None:
        self.stamp = stamp
        self.embedder_name = embedder_name
        self.chroma = ChromaCollection.live()
        stored = {identity(version): version for version in Version.objects.select_related("document").order_by("pk")}
        self.snapshot = snapshot_of(list(stored.values()), embedder_name) if stored else Snapshot.empty()
        self.versions = [stored[name] for name in self.snapshot.versions]
        self.scope = lru_cache(maxsize=16)(self._scope)

    def _scope(self, day: date, hidden: frozenset[int] = frozenset()) -> Scope:
        """The versions in force on that day, but for those of the hidden documents."""
        current = {version.pk for version in in_force(self.versions, day) if version.document_id not in hidden}
        return Scope(self, np.array([version.pk in current for version in self.versions], dtype=bool))


_lock = threading.Lock()
_current: Catalog | None = None


def current_catalog() -> Catalog:
    global _current
    # The stamp is read before the rows, so a change that slips in between costs one more load and is never missed.
    stamp = IndexState.objects.filter(pk=IndexState.ID).values_list("stamp", flat=True).first()
    embedder = get_embedder()
    name = embedder.name if embedder else ""
    with _lock:
        if stamp is None or _current is None or (_current.stamp, _current.embedder_name) != (stamp, name):
            _current = Catalog(stamp, name)
        return _current
