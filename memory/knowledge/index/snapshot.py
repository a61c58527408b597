"""The searchable form of a list of versions, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Self

import numpy as np
from numpy.typing import NDArray

from memory.knowledge import embedding
from memory.knowledge.models import Clause, Version
from memory.knowledge.parsing.references import clause_key
from memory.search.embedders.base import is_latin
from memory.search.postings import Postings
from memory.search.tokens import tokenize
from memory.search.vectors import Vectors

NO_VECTOR = -1


def identity(version: Version) -> str:
    return f"{version.pk}:{version.index_token.hex}"


def key_term(key: str) -> str:
    """The term under which a clause's own number is indexed. No text gives it, so a cross-reference cannot match."""
    return f"§{key}"


def parent_term(key: str) -> str:
    """The term under which 5.1 and 5.2.3 are indexed as parts of 5."""
    return f"§{key}."


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Versions are only ever added, so the next snapshot is this one extended. Which are in force is not kept here."""

    versions: NDArray[np.str_]
    clause_ids: NDArray[np.int64]
    clause_versions: NDArray[np.int32]  # Positions in `versions`.
    piece_clauses: NDArray[np.int32]  # Positions in `clause_ids`.
    piece_vectors: NDArray[np.int32]  # Positions in `vectors`, where equal pieces share a row.
    piece_is_latin: NDArray[np.bool_]
    postings: Postings  # A row a piece.
    digests: NDArray[np.int64]  # Of the text of each vector.
    vectors: Vectors

    @classmethod
    def empty(cls) -> Self:
        ids, positions = np.empty(0, np.int64), np.empty(0, np.int32)
        vectors = np.empty((0, 0), np.float32)
        names, switches = np.empty(0, np.str_), np.empty(0, np.bool_)
        return cls(names, ids, positions, positions, positions, switches, Postings.build([]), ids, vectors)

    def extended(self, versions: Sequence[Version], embedder_name: str) -> Self:
        clause_ids: list[int] = []
        clause_versions: list[int] = []
        piece_clauses: list[int] = []
        piece_digests: list[int] = []
        piece_is_latin: list[int] = []
        postings = [self.postings]
        for position, version in enumerate(versions, start=len(self.versions)):
            terms = []
            for clause in version.clauses:
                if pieces := embedding.pieces(clause.label, clause.text):
                    piece_clauses += [len(self.clause_ids) + len(clause_ids)] * len(pieces)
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
            versions=np.array([*self.versions, *map(identity, versions)], dtype=np.str_),
            clause_ids=_append(self.clause_ids, clause_ids),
            clause_versions=_append(self.clause_versions, clause_versions),
            piece_clauses=_append(self.piece_clauses, piece_clauses),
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


def _heading_terms(version: Version, clause: Clause) -> list[str]:
    """A clause rarely repeats the subject that its title and headings give."""
    key = clause_key(clause.label)
    headings = [version.title or PurePath(version.document.name).stem, *clause.path]
    # The characters of a Chinese number would match any amount in a question.
    if clause.label.isascii() if key else clause.label not in clause.text:
        headings.append(clause.label)
    terms = [term for heading in headings for term in tokenize(heading)]
    if key:
        terms += [key_term(key), *(parent_term(key[:end]) for end, mark in enumerate(key) if mark == ".")]
    return terms


def _append(array: NDArray, items: list[int]) -> NDArray:
    return np.concatenate([array, np.array(items, dtype=array.dtype)])
