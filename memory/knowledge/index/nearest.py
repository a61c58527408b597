"""Finds the pieces closest in meaning to a query: in Chroma when it can be trusted, otherwise by exact search."""

import numpy as np
from numpy.typing import NDArray

from memory.knowledge.index.catalog import Scope
from memory.resting import is_resting, rest
from memory.search import chroma, fusion
from memory.search.embedders import EmbedderError, get_embedder
from memory.search.ranking import Meaning
from memory.search.vectors import Vectors

NEAREST = 40


def meaning_of(query: str, scope: Scope, *, unrestricted: Scope, limit: int) -> Meaning | None:
    """None when the search has to go by keywords alone."""
    vector = _embed(query, scope)
    if vector is None:
        return None
    wanted = min(max(limit, NEAREST), len(scope.vector_rows))
    rows = _ask_chroma(vector, scope, unrestricted, wanted)
    if rows is None:
        # Adding 2 keeps every cosine positive, which `best` asks for.
        rows = scope.vector_rows[fusion.best((scope.catalog.snapshot.vectors @ vector)[scope.vector_rows] + 2, wanted)]
    # Boilerplate may repeat in any number of clauses, all with one vector.
    pieces = np.flatnonzero(np.isin(scope.piece_vectors, rows, kind="table"))
    pieces = pieces[np.argsort(-(scope.vectors_of(pieces) @ vector), kind="stable")[: 2 * max(limit, NEAREST)]]
    return Meaning(pieces, vector, scope.centre, scope.vectors_of)


def _embed(query: str, scope: Scope) -> Vectors | None:
    embedder = get_embedder()
    if embedder and not scope.is_embedded:
        if not is_resting("vectors"):
            rest("vectors", f"Searching by keywords alone until `crewkeep reindex` has run with {embedder.name}.")
        return None
    if embedder is None or not len(scope.vector_rows) or is_resting(embedder.name):
        return None
    try:
        vector = embedder.embed_query(query) if embedder.understands(query) else None
        if vector is not None and vector.shape != scope.centre.shape:
            raise EmbedderError(f"{embedder.name} now names another model than before. Run `crewkeep reindex`.")
    except EmbedderError as error:
        rest(embedder.name, f"Searching by keywords alone. {error}")
        return None
    return vector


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
