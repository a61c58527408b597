from memory.knowledge.models.documents import Clause, Collection, Document, RestrictedName, Scan, Version
from memory.knowledge.models.index import ChromaCollection, IndexState, PieceEmbedding
from memory.knowledge.models.jobs import Ingestion, Reindex

__all__ = [
    "ChromaCollection",
    "Clause",
    "Collection",
    "Document",
    "IndexState",
    "Ingestion",
    "PieceEmbedding",
    "Reindex",
    "RestrictedName",
    "Scan",
    "Version",
]
