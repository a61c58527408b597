"""The Chroma server. It holds vectors under the digests of their texts, and no text."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from django.conf import settings
from numpy.typing import NDArray

from memory.errors import Unavailable, first_line
from memory.search.vectors import Vectors

if TYPE_CHECKING:
    from chromadb import Collection
    from chromadb.api import ClientAPI

BATCH_SIZE = 2000
# The server refuses a request past 40 MiB, and a vector takes more room in one than in memory.
REQUEST_BYTES = 6_000_000
QUERY_TIMEOUT_SECONDS = 2
WRITE_TIMEOUT_SECONDS = 60

Digests = NDArray[np.int64]


class ChromaError(Unavailable):
    pass


class LostCollection(ChromaError):
    """The collection is gone, or is no longer Crewkeep's alone. Only a new one will do."""


def is_configured() -> bool:
    return bool(settings.CREWKEEP_CHROMA_URL)


def ping() -> None:
    with _explained():
        _client(QUERY_TIMEOUT_SECONDS).heartbeat()


def create(name: str) -> None:
    with _explained():
        _client(WRITE_TIMEOUT_SECONDS).get_or_create_collection(
            name, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )


def drop(name: str) -> None:
    with suppress(LostCollection), _explained():
        _client(WRITE_TIMEOUT_SECONDS).delete_collection(name)


def count(name: str) -> int:
    with _explained():
        return _collection(_client(QUERY_TIMEOUT_SECONDS), name).count()


def digests(name: str) -> Digests:
    """All that the collection holds, in ascending order."""
    ids: list[str] = []
    with _explained():
        collection = _collection(_client(WRITE_TIMEOUT_SECONDS), name)
        while page := collection.get(include=[], limit=10 * BATCH_SIZE, offset=len(ids))["ids"]:
            ids += page
    try:
        return np.sort(_digests(ids))
    except (ValueError, OverflowError) as error:
        raise LostCollection("Something else has written to Crewkeep's collection in Chroma.") from error


def put(name: str, batch: Digests, vectors: Vectors) -> None:
    size = max(1, REQUEST_BYTES // vectors[0].nbytes)
    with _explained():
        collection = _collection(_client(WRITE_TIMEOUT_SECONDS), name)
        for start in range(0, len(batch), size):
            collection.upsert(ids=_ids(batch[start : start + size]), embeddings=vectors[start : start + size])


def remove(name: str, batch: Digests) -> None:
    with _explained():
        _collection(_client(WRITE_TIMEOUT_SECONDS), name).delete(ids=_ids(batch))


def nearest(name: str, vector: Vectors, limit: int) -> Digests:
    with _explained():
        collection = _collection(_client(QUERY_TIMEOUT_SECONDS), name)
        return _digests(collection.query(query_embeddings=vector[None], n_results=limit, include=[])["ids"][0])


def _ids(batch: Digests) -> list[str]:
    return [str(digest) for digest in batch.tolist()]


def _digests(ids: Sequence[str]) -> Digests:
    return np.array(ids, dtype=np.int64)


def _client(timeout: float) -> "ClientAPI":
    return _connect(settings.CREWKEEP_CHROMA_URL.rstrip("/"), timeout, os.getpid())


@lru_cache(maxsize=4)
def _connect(url: str, timeout: float, process: int) -> "ClientAPI":
    """Cached by process, because a forked worker must not share its parent's sockets."""
    import chromadb
    import httpx

    # The client has no time-out of its own, and its constructor already talks to the server.
    httpx.get(f"{url}/api/v2/heartbeat", timeout=QUERY_TIMEOUT_SECONDS).raise_for_status()
    client = chromadb.HttpClient(host=url, settings=chromadb.Settings(anonymized_telemetry=False))
    client._server._session.timeout = httpx.Timeout(timeout)  # type: ignore[attr-defined]
    return client


@lru_cache(maxsize=8)
def _collection(client: "ClientAPI", name: str) -> "Collection":
    return client.get_collection(name, embedding_function=None)


@contextmanager
def _explained() -> Iterator[None]:
    from chromadb.errors import NotFoundError

    try:
        yield
    except NotFoundError as error:
        raise LostCollection("Chroma has lost Crewkeep's collection. Run `crewkeep reindex`.") from error
    except Exception as error:  # The client raises bare Exception and ValueError as well as its own classes.
        cause = first_line(error)[:200] or type(error).__name__
        raise ChromaError(
            f"Chroma cannot be used: {cause}. Check CREWKEEP_CHROMA_URL and that the server is running."
        ) from error
