"""The search index over the clauses, as this process holds it.

A search takes one catalog and keeps it, so it never mixes old text with new. The catalog's snapshot is kept on disk,
so that a new process maps it instead of building it. That folder is only a cache: each machine fills its own from
SQL, and whatever is missing or damaged is built again.
"""

import logging
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import date
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path, PurePath
from typing import Self
from uuid import UUID

import numpy as np
from django.conf import settings
from filelock import FileLock
from numpy.typing import NDArray

from memory.knowledge import embedding
from memory.knowledge.models import ChromaCollection, Clause, IndexState, Version
from memory.knowledge.models.documents import in_force
from memory.knowledge.numbering import clause_key
from memory.search.bm25 import Postings
from memory.search.embedders import get_embedder
from memory.search.embedders.base import is_latin
from memory.search.ranking import Corpus
from memory.search.tokens import TOKENS_VERSION, tokenize
from memory.search.vectors import Vectors

NO_VECTOR = -1

logger = logging.getLogger(__name__)

# Raise it whenever the same versions would give other arrays.
FORMAT = 4
KEPT_SNAPSHOTS = 2

VECTORS_SAMPLED = 512


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The searchable form of a list of versions, as flat arrays.

    Versions are only ever added, so the next snapshot is this one extended. Which are in force is not kept here.
    """

    versions: NDArray[np.str_]
    clause_ids: NDArray[np.int64]
    clause_versions: NDArray[np.int32]  # Positions in `versions`.
    piece_clauses: NDArray[np.int32]  # Positions in `clause_ids`.
    piece_starts: NDArray[np.int32]  # Where each piece lies in its clause's text.
    piece_ends: NDArray[np.int32]
    piece_vectors: NDArray[np.int32]  # Positions in `vectors`, where equal pieces share a row.
    piece_is_latin: NDArray[np.bool_]
    postings: Postings  # A row a piece.
    digests: NDArray[np.int64]  # Of the text of each vector.
    vectors: Vectors

    @classmethod
    def empty(cls) -> Self:
        ids, positions = np.empty(0, np.int64), np.empty(0, np.int32)
        return cls(
            versions=np.empty(0, np.str_),
            clause_ids=ids,
            clause_versions=positions,
            piece_clauses=positions,
            piece_starts=positions,
            piece_ends=positions,
            piece_vectors=positions,
            piece_is_latin=np.empty(0, np.bool_),
            postings=Postings.build([]),
            digests=ids,
            vectors=np.empty((0, 0), np.float32),
        )

    def extended(self, versions: Sequence[Version], embedder_name: str) -> Self:
        clause_ids: list[int] = []
        clause_versions: list[int] = []
        piece_clauses: list[int] = []
        spans: list[tuple[int, int]] = []
        piece_digests: list[int] = []
        piece_is_latin: list[int] = []
        postings = [self.postings]
        for position, version in enumerate(versions, start=len(self.versions)):
            terms = []
            for clause in version.clauses:
                if pieces := embedding.pieces(clause.label, clause.text):
                    piece_clauses += [len(self.clause_ids) + len(clause_ids)] * len(pieces)
                    spans += _spans(pieces, clause.text)
                    piece_digests += map(embedding.digest, pieces)
                    piece_is_latin += map(is_latin, pieces)
                    clause_ids.append(clause.pk)
                    clause_versions.append(position)
                    heading = _heading_terms(version, clause)
                    terms += [heading + tokenize(piece) for piece in pieces]
            postings.append(Postings.build(terms))
        digests, vectors = self._with_vectors(piece_digests, embedder_name)
        rows = {digest: row for row, digest in enumerate(digests.tolist())}
        return type(self)(
            versions=np.array([*self.versions, *map(_identity, versions)], dtype=np.str_),
            clause_ids=_append(self.clause_ids, clause_ids),
            clause_versions=_append(self.clause_versions, clause_versions),
            piece_clauses=_append(self.piece_clauses, piece_clauses),
            piece_starts=_append(self.piece_starts, [start for start, _ in spans]),
            piece_ends=_append(self.piece_ends, [end for _, end in spans]),
            piece_vectors=_append(self.piece_vectors, [rows.get(digest, NO_VECTOR) for digest in piece_digests]),
            piece_is_latin=_append(self.piece_is_latin, piece_is_latin),
            postings=Postings.join(postings),
            digests=digests,
            vectors=vectors,
        )

    def _with_vectors(self, digests: list[int], embedder_name: str) -> tuple[NDArray[np.int64], Vectors]:
        wanted = np.setdiff1d(np.array(digests, dtype=np.int64), self.digests).tolist() if embedder_name else []
        found: list[int] = []
        vectors, known = self.vectors, len(self.vectors)
        for digest, vector in embedding.stored_vectors(embedder_name, wanted):
            if not found:
                vectors = np.empty((known + len(wanted), len(vector)), dtype=np.float32)
                vectors[:known] = self.vectors.reshape(known, len(vector))
            vectors[known + len(found)] = vector
            found.append(digest)
        return _append(self.digests, found), vectors[: known + len(found)]


POSTINGS = [field.name for field in fields(Postings)]
ARRAYS = [field.name for field in fields(Snapshot) if field.name != "postings"]


@dataclass(frozen=True, eq=False)
class SearchScope:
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
    """Every stored version with its snapshot, as they were when the index had this stamp."""

    def __init__(self, stamp: UUID | None, embedder_name: str) -> None:
        self.stamp = stamp
        self.embedder_name = embedder_name
        self.chroma = ChromaCollection.live()
        stored = {_identity(version): version for version in Version.objects.select_related("document").order_by("pk")}
        self.snapshot = snapshot_of(list(stored.values()), embedder_name) if stored else Snapshot.empty()
        self.versions = [stored[name] for name in self.snapshot.versions]
        self.scope = lru_cache(maxsize=16)(self._scope)

    def _scope(self, day: date, hidden: frozenset[int] = frozenset()) -> SearchScope:
        """The versions in force on that day, but for those of the hidden documents."""
        current = {version.pk for version in in_force(self.versions, day) if version.document_id not in hidden}
        return SearchScope(self, np.array([version.pk in current for version in self.versions], dtype=bool))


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


def snapshot_of(versions: Sequence[Version], embedder_name: str) -> Snapshot:
    root = settings.CREWKEEP_HOME / "cache" / "clauses"
    family = _hash([str(FORMAT), str(TOKENS_VERSION), embedder_name])
    folder = root / f"{family}-{_hash(sorted(map(_identity, versions)))}"
    if snapshot := _read(folder):
        return snapshot
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root.with_suffix(".lock")):
            if snapshot := _read(folder):
                return snapshot
            snapshot = _build(versions, embedder_name, earlier=root.glob(f"{family}-*"))
            _write(snapshot, folder)
    except OSError as error:
        logger.warning("The search index cannot be kept in %s: %s", root, error.strerror)
    # Mapped arrays are shared between processes, and the built ones can then be freed.
    return _read(folder) or snapshot or _build(versions, embedder_name, earlier=[])


def key_term(key: str) -> str:
    """The term under which a clause's own number is indexed. No text gives it, so a cross-reference cannot match."""
    return f"§{key}"


def parent_term(key: str) -> str:
    """The term under which 5.1 and 5.2.3 are indexed as parts of 5."""
    return f"§{key}."


def _identity(version: Version) -> str:
    return f"{version.pk}:{version.index_token.hex}"


def _heading_terms(version: Version, clause: Clause) -> list[str]:
    """A clause rarely repeats the subject that its title and headings give."""
    key = clause_key(clause.label)
    headings = [version.title or PurePath(version.document.name).stem, *clause.path]
    # The characters of a Chinese number would match any amount in a question.
    adds_words = clause.label.isascii() if key else clause.label not in clause.text
    if adds_words:
        headings.append(clause.label)
    terms = [term for heading in headings for term in tokenize(heading)]
    if key:
        terms.append(key_term(key))
        terms += [parent_term(key[:end]) for end, mark in enumerate(key) if mark == "."]
    return terms


def _spans(pieces: list[str], text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for piece in pieces:
        start = text.index(piece, start)
        yield start, start + len(piece)


def _append(array: NDArray, items: list[int]) -> NDArray:
    return np.concatenate([array, np.array(items, dtype=array.dtype)])


def _build(versions: Sequence[Version], embedder_name: str, *, earlier: Iterable[Path]) -> Snapshot:
    wanted = set(map(_identity, versions))
    usable = [snapshot for snapshot in map(_read, earlier) if snapshot and wanted.issuperset(snapshot.versions)]
    base = max(usable, key=lambda snapshot: len(snapshot.versions), default=Snapshot.empty())
    indexed = set(base.versions)
    return base.extended([version for version in versions if _identity(version) not in indexed], embedder_name)


def _read(folder: Path) -> Snapshot | None:
    def mapped(names: list[str]) -> dict[str, NDArray]:
        return {name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names}

    try:
        return Snapshot(postings=Postings(**mapped(POSTINGS)), **mapped(ARRAYS))
    except (OSError, ValueError, EOFError):
        return None


def _write(snapshot: Snapshot, folder: Path) -> None:
    draft = folder.with_name("draft")
    for leftover in (draft, folder):
        shutil.rmtree(leftover, ignore_errors=True)
    draft.mkdir()
    for holder, names in ((snapshot, ARRAYS), (snapshot.postings, POSTINGS)):
        for name in names:
            with (draft / f"{name}.npy").open("wb") as file:
                np.save(file, getattr(holder, name))
                file.flush()
                os.fsync(file.fileno())
    draft.rename(folder)
    # A process that has mapped an older snapshot can go on reading it after this.
    for older in sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)[:-KEPT_SNAPSHOTS]:
        shutil.rmtree(older, ignore_errors=True)


def _hash(parts: Iterable[str]) -> str:
    return sha256("\n".join(parts).encode()).hexdigest()[:24]
