from memory.knowledge.models.documents import Clause, Collection, Document, RestrictedName, Scan, Version
from memory.knowledge.models.index import ChromaCollection, Embedding, IndexState
from memory.knowledge.models.jobs import Ingestion, Reindex

__all__ = [
    "ChromaCollection",
    "Clause",
    "Collection",
    "Document",
    "Embedding",
    "IndexState",
    "Ingestion",
    "Reindex",
    "RestrictedName",
    "Scan",
    "Version",
]
