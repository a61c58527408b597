"""Embeds a crew's `knowledge_sources`, each text once."""

import textwrap

import numpy as np
from more_itertools import chunked

from memory.database import BATCH_SIZE
from memory.errors import InvalidInput
from memory.jobs.connections import without_connection
from memory.search.embedders import Embedder, get_embedder
from memory.search.vectors import Vectors
from memory.text import is_chinese, storable
from pipelines.execution import current
from pipelines.journal.scopes import digest
from pipelines.models import KnowledgeVector

# CrewAI cuts a source every 4,000 characters, and a small embedding model reads only about this many of them.
PASSAGE_CHARACTERS = 900
CHINESE_PASSAGE_CHARACTERS = 250


def embed_texts(texts: list[str]) -> list[Vectors]:
    """For each text, the vectors of its passages by the configured embedder."""
    embedder, parts = configured_embedder(), [passages_of(text) for text in texts]
    passages = list(dict.fromkeys(passage for part in parts for passage in part))
    known = known_vectors(embedder.name, passages)
    if new := [passage for passage in passages if passage not in known]:
        with without_connection():
            fresh = dict(zip(new, embedder.embed_documents(new), strict=True))
        keep_vectors(embedder.name, fresh)
        known |= fresh
    return [np.stack([known[passage] for passage in part]) for part in parts]


def embed_query(query: str) -> Vectors:
    return configured_embedder().embed_query(storable(query))


def configured_embedder() -> Embedder:
    embedder = get_embedder()
    if embedder is None:
        raise InvalidInput("it has no embedder with a key, and CREWKEEP_EMBEDDER is none. Set either.")
    return embedder


def passages_of(text: str) -> list[str]:
    width = CHINESE_PASSAGE_CHARACTERS if is_chinese(text) else PASSAGE_CHARACTERS
    return textwrap.wrap(storable(text), width) or [text]


def known_vectors(embedder: str, texts: list[str]) -> dict[str, Vectors]:
    by_key = {digest(embedder, text): text for text in texts}
    rows = (row for keys in chunked(by_key, BATCH_SIZE) for row in KnowledgeVector.objects.filter(key__in=keys))
    return {by_key[row.key]: np.frombuffer(bytes(row.vector), dtype=np.float32) for row in rows}


def keep_vectors(embedder: str, vectors: dict[str, Vectors]) -> None:
    execution = current()
    rows = [
        KnowledgeVector(run=execution.run, key=digest(embedder, text), vector=vector.astype(np.float32).tobytes())
        for text, vector in vectors.items()
    ]
    with execution.journal.writing():
        # In one order, so that two runs which embed the same texts cannot wait for each other.
        KnowledgeVector.objects.bulk_create(sorted(rows, key=lambda row: row.key), ignore_conflicts=True)
