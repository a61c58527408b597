"""Embedding models, chosen by CREWKEEP_EMBEDDER. Naming one is free: its libraries and weights load on first use."""

from functools import cache

from django.conf import settings

from memory.errors import InvalidInput
from memory.search.embedders.base import Embedder, EmbedderError
from memory.search.embedders.endpoint import EndpointEmbedder
from memory.search.embedders.onnx import OnnxEmbedder
from memory.search.embedders.pytorch import SentenceTransformersEmbedder

__all__ = ["Embedder", "EmbedderError", "get_embedder"]

KINDS: dict[str, type[Embedder]] = {
    embedder.kind: embedder for embedder in (OnnxEmbedder, SentenceTransformersEmbedder, EndpointEmbedder)
}


def get_embedder() -> Embedder | None:
    """The configured embedder, shared by the whole process, or None when search is by keywords alone."""
    return _named(settings.CREWKEEP_EMBEDDER.strip())


@cache
def _named(name: str) -> Embedder | None:
    if name.lower() == "none":
        return None
    kind, _, model = name.partition(":")
    if kind.lower() not in KINDS or not model.strip():
        raise InvalidInput(
            f"CREWKEEP_EMBEDDER is {name!r}. Use onnx:NAME_OR_FOLDER, sentence-transformers:NAME, openai:NAME or none."
        )
    return KINDS[kind.lower()](model.strip())
