"""A query in the forms that ranking needs."""

import logging
from dataclasses import dataclass

from memory.errors import InvalidInput, TooLarge
from memory.search.embedders import EmbedderError, get_embedder
from memory.search.tokens import tokenize
from memory.search.vectors import Vectors
from memory.text import storable

logger = logging.getLogger(__name__)

MAX_QUERY_LENGTH = 20_000


@dataclass(frozen=True, eq=False)
class Query:
    text: str
    terms: list[str]
    vector: Vectors | None
    # The name of the configured embedder, also when it could make nothing of this query.
    embedder: str


def read_query(text: str) -> Query:
    text = storable(text).strip()
    if not text:
        raise InvalidInput("The query is empty. Say what to recall.")
    if len(text) > MAX_QUERY_LENGTH:
        raise TooLarge(f"A query can have at most {MAX_QUERY_LENGTH} characters, and this has {len(text)}.")
    embedder, vector = get_embedder(), None
    try:
        if embedder and embedder.understands(text):
            vector = embedder.embed_query(text)
    except EmbedderError as error:
        logger.warning("Recalling by keywords alone. %s", error)
    return Query(text, tokenize(text), vector, embedder.name if embedder else "")
