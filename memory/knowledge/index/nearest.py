"""Finds the pieces closest in meaning to a query: in Chroma when it can be trusted, otherwise by exact search."""

import numpy as np
from numpy.typing import NDArray

from memory.knowledge.index.catalog import Scope
from memory.resting import is_resting, rest
from memory.search import chroma, fusion, keywords
from memory.search.embedders import Embedder, EmbedderError, get_embedder
from memory.search.embedders.base import is_latin
from memory.search.ranking import Meaning
from memory.search.vectors import Vectors

NEAREST = 40


def meaning_of(query: str, scope: Scope, *, unrestricted: Scope, limit: int) -> Meaning | None:
    """None when the search has to go by keywords alone."""
    embedder = get_embedder()
    if embedder is None or not _has_vectors(scope, embedder) or is_resting(embedder.name):
        return None
    try:
        return _meaning(query, embedder, scope, unrestricted, limit) if embedder.understands(query) else None
    except EmbedderError as error:
        rest(embedder.name, f"Searching by keywords alone. {error}")
        return None


def _meaning(query: str, embedder: Embedder, scope: Scope, unrestricted: Scope, limit: int) -> Meaning:
    snapshot, script, vector = scope.catalog.snapshot, is_latin(query), embedder.embed_query(query)
    if vector.shape != snapshot.vectors.shape[1:]:
        raise EmbedderError(f"{embedder.name} now names another model than before. Run `crewkeep reindex`.")
    glosses = embedder.glosses(query) if len(scope.rows_by_script[not script]) else ""
    wanted = min(max(limit, NEAREST), len(scope.vector_rows))
    rows = _ask_chroma(vector, scope, unrestricted, wanted)
    found = [_closest(vector, scope, scope.vector_rows, wanted) if rows is None else rows]
    if all(map(len, scope.rows_by_script.values())):
        # Texts in the query's own language would crowd out the others, however well those answer it.
        found.append(_closest(vector, scope, scope.rows_by_script[not script], NEAREST))
    return Meaning(
        nearest=np.concatenate([_pieces_of(each, vector, scope, limit=2 * max(limit, NEAREST)) for each in found]),
        vector=vector,
        centres=np.stack([scope.centres[script], scope.centres[not script]]),
        vectors_of=scope.vectors_of,
        is_foreign=lambda pieces: snapshot.piece_is_latin[pieces] != script,
        cosine_across_scripts=embedder.cosine_across_scripts,
        glossed=keywords.match(glosses, scope.corpus).by_text.scores if glosses else None,
    )


def _closest(vector: Vectors, scope: Scope, rows: NDArray, wanted: int) -> NDArray:
    vectors = scope.catalog.snapshot.vectors
    cosines = vectors[rows] @ vector if 8 * len(rows) < len(vectors) else (vectors @ vector)[rows]
    # Adding 2 keeps every cosine positive, which `best` asks for.
    return rows[fusion.best(cosines + 2, wanted)]


def _pieces_of(rows: NDArray, vector: Vectors, scope: Scope, *, limit: int) -> NDArray:
    """Boilerplate may repeat in any number of clauses, all with one vector."""
    pieces = np.flatnonzero(np.isin(scope.piece_vectors, rows, kind="table"))
    return pieces[np.argsort(-(scope.vectors_of(pieces) @ vector), kind="stable")[:limit]]


def _has_vectors(scope: Scope, embedder: Embedder) -> bool:
    if not scope.is_embedded and not is_resting("vectors"):
        rest("vectors", f"Searching by keywords alone until `crewkeep reindex` has run with {embedder.name}.")
    return scope.is_embedded and len(scope.vector_rows) > 0


def _ask_chroma(vector: Vectors, scope: Scope, unrestricted: Scope, wanted: int) -> NDArray | None:
    live = scope.catalog.chroma
    if not (live and chroma.is_configured()) or live.fingerprint != unrestricted.fingerprint or is_resting(live.name):
        return None
    # A filter in Chroma is slower than exact search, so a reader with limits asks for more and drops what is hidden.
    try:
        rows = scope.rows_of(chroma.nearest(live.name, vector, wanted if scope is unrestricted else 2 * wanted))
    except chroma.ChromaError as error:
        rest(live.name, f"Searching without Chroma. {error}")
        return None
    return rows[:wanted] if len(rows) >= wanted else None
