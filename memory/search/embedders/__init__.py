"""Embedding models, chosen by CREWKEEP_EMBEDDER. Naming one is free: its libraries and weights load on first use."""

from functools import cache

from django.conf import settings

from memory.search.embedder_setting import chosen_embedder
from memory.search.embedders.base import Embedder, EmbedderError, embedding_each_query_once
from memory.search.embedders.bilingual import ENGLISH, BilingualEmbedder
from memory.search.embedders.endpoint import EndpointEmbedder
from memory.search.embedders.onnx import OnnxEmbedder
from memory.search.embedders.pytorch import SentenceTransformersEmbedder

__all__ = ["Embedder", "EmbedderError", "embedding_each_query_once", "get_embedder"]

CLASSES: tuple[type[Embedder], ...] = (OnnxEmbedder, SentenceTransformersEmbedder, EndpointEmbedder)


def get_embedder() -> Embedder | None:
    """The configured embedder, shared by the whole process, or None when search is by keywords alone."""
    return _shared(settings.CREWKEEP_EMBEDDER)


@cache
def _shared(setting: str) -> Embedder | None:
    """One for each value of the setting, which is therefore parsed only once."""
    chosen = chosen_embedder()
    if chosen is None:
        return None
    kind, model = chosen
    if kind == BilingualEmbedder.kind:
        return BilingualEmbedder(OnnxEmbedder(ENGLISH))
    return next(embedder(model) for embedder in CLASSES if embedder.kind == kind)
