"""Gives facts, messages and summaries their vectors. Keywords find them even before."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from memory.archived import archive
from memory.errors import NotFound
from memory.jobs.job import Status, enqueue
from memory.jobs.lease import Lease
from memory.jobs.processes import stop_requested
from memory.models import Embedding, Fact, Indexing, Memory, Message, Summary
from memory.models.facts import get_memory, writing
from memory.recall.cache import SNAPSHOT_AFTER, cache
from memory.recall.recollections import Kind, Remembered
from memory.search.embedders import Embedder, EmbedderError, get_embedder
from memory.search.embedders.bilingual import BilingualEmbedder
from memory.search.vectors import pack, unpack

logger = logging.getLogger(__name__)

BATCH = 256


@dataclass(frozen=True)
class Indexed:
    embedded: int


@dataclass(frozen=True)
class Queued:
    memories_queued: int


def index_later(user: User) -> None:
    """Have the user's new messages and summaries embedded, once the current transaction commits."""
    if get_embedder():
        # After the commit, a job that is still queued is sure to see the new rows.
        transaction.on_commit(lambda: queue_memory(get_memory(user=user)), robust=True)


def index_archive_later() -> None:
    """Have the archived messages embedded that left SQL without a vector."""
    for memory in _archives_behind():
        queue_memory(memory)


def index_missing() -> Queued:
    """Queue each memory that lacks vectors, after a change of embedder or an outage of it."""
    memories = _memories_behind()
    for memory in memories:
        queue_memory(memory)
    return Queued(len(memories))


def queue_memory(memory: Memory) -> None:
    if get_embedder() and not memory.indexings.filter(status=Status.QUEUED).exists():
        memory.indexings.exclude(finished_at=None).delete()
        enqueue(Indexing.objects.create(memory=memory))


def perform(lease: Lease[Indexing]) -> None:
    for _ in _index_memory(lease.job.memory, guard=lease.guard):
        if stop_requested():
            lease.hand_back()
            return


def reindex_memories() -> Indexed:
    """Embed now whatever has no vector from the current embedder."""
    embedder = get_embedder()
    if embedder and _model_was_swapped(embedder):
        archive.drop_vectors()
        Embedding.objects.filter(embedder=embedder.name).delete()
    embedded = 0
    for memory in _memories_behind():
        with suppress(NotFound):  # Its user was erased meanwhile.
            embedded += sum(_index_memory(memory))
    return Indexed(embedded)


def stale_vectors() -> dict[str, int]:
    """How many vectors each other embedder has left. Recall finds their rows by keywords alone."""
    embedder = get_embedder()
    if embedder is None:
        return {}
    others = Embedding.objects.filter(Q(embedder__lt=embedder.name) | Q(embedder__gt=embedder.name))
    return dict(others.values_list("embedder").annotate(Count("pk")))


def embed_fact(fact: Fact) -> Embedding | None:
    """An unsaved vector. A fact is worth keeping without one, so a failing embedder only causes a warning."""
    try:
        embedder = get_embedder()
        return _embed(embedder, Kind.FACT, [fact])[0] if embedder else None
    except EmbedderError as error:
        logger.warning("The fact is kept, and found by keywords until `reindex`. %s", error)
        return None


def keep_vector(memory: Memory, embedding: Embedding | None) -> None:
    """Store what `embed_fact` made, inside `writing(memory)`."""
    if embedding:
        embedding.memory, embedding.revision = memory, memory.revision
        embedding.save()


def _index_memory(memory: Memory, *, guard: Callable[[], AbstractContextManager[Any]] = nullcontext) -> Iterator[int]:
    """Embed batch by batch, and yield the size of each."""
    embedder = get_embedder()
    if embedder is None:
        return
    embedded = 0
    archived = archive.embed(memory.user_id, embedder) if memory.user_id else ()
    for size in chain(_embed_rows(memory, embedder, guard), archived):
        embedded += size
        yield size
    if embedded >= SNAPSHOT_AFTER:
        cache.prepare(user_id=memory.user_id, team=memory.team)


def _embed_rows(memory: Memory, embedder: Embedder, guard: Callable[[], AbstractContextManager[Any]]) -> Iterator[int]:
    for kind in Kind:
        missing = _without_vector(kind, embedder).order_by("pk")
        missing = missing.filter(memory=memory) if kind is Kind.FACT else missing.filter(user__memory=memory)
        batch = list(missing[:BATCH])
        while batch:
            embeddings = _embed(embedder, kind, batch)
            with guard(), writing(memory):
                _save(memory, kind, embeddings)
            yield len(batch)
            batch = list(missing.filter(pk__gt=batch[-1].pk)[:BATCH])


def _model_was_swapped(embedder: Embedder) -> bool:
    """Whether another model now answers to the embedder's name. The oldest vector is made again to find out."""
    oldest = Embedding.objects.filter(embedder=embedder.name).exclude(vector=b"").order_by("revision").first()
    if oldest is None:
        return False
    row = oldest.fact or oldest.message or oldest.summary
    return row is not None and not embedder.reproduces(_text(row), unpack(oldest.vector))


def _embed(embedder: Embedder, kind: Kind, rows: list[Remembered]) -> list[Embedding]:
    texts = {row.pk: _text(row) for row in rows}
    understood = {pk: text for pk, text in texts.items() if embedder.understands(text)}
    made = embedder.embed_documents(list(understood.values()))
    vectors = dict(zip(understood, map(pack, made), strict=True))
    # An empty vector records that this embedder cannot read the text, so that it is not tried again.
    return [Embedding(embedder=embedder.name, vector=vectors.get(pk, b""), **{f"{kind}_id": pk}) for pk in texts]


def _text(row: Remembered) -> str:
    return row.content if isinstance(row, Message) else row.text


def _save(memory: Memory, kind: Kind, embeddings: list[Embedding]) -> None:
    by_pk = {getattr(embedding, f"{kind}_id"): embedding for embedding in embeddings}
    # Rows may have been forgotten or archived while they were being embedded.
    remaining = list(_rows(kind).filter(pk__in=by_pk).select_for_update(no_key=True).values_list("pk", flat=True))
    for embedding in embeddings:
        embedding.memory, embedding.revision = memory, memory.revision
    Embedding.objects.bulk_create(
        [by_pk[pk] for pk in remaining],
        update_conflicts=True,
        unique_fields=[kind.value],
        update_fields=["embedder", "vector", "revision"],
    )


def _rows(kind: Kind) -> QuerySet[Any]:
    if kind is Kind.MESSAGE:
        return Message.objects.said()
    return Fact.objects.all() if kind is Kind.FACT else Summary.objects.all()


def _without_vector(kind: Kind, embedder: Embedder) -> QuerySet[Any]:
    done = Embedding.objects.filter(embedder=embedder.name, **{kind.value: OuterRef("pk")})
    # The default shares its name with its English model, which by itself leaves other languages with an empty vector.
    if isinstance(embedder, BilingualEmbedder):
        done = done.exclude(vector=b"")
    return _rows(kind).exclude(Exists(done))


def _memories_behind() -> list[Memory]:
    embedder = get_embedder()
    if embedder is None:
        return []
    memories = set(Memory.objects.filter(pk__in=_without_vector(Kind.FACT, embedder).values("memory")))
    for kind in (Kind.MESSAGE, Kind.SUMMARY):
        users = User.objects.filter(pk__in=_without_vector(kind, embedder).values("user"))
        memories.update(get_memory(user=user) for user in users)
    return list(memories.union(_archives_behind()))


def _archives_behind() -> list[Memory]:
    embedder = get_embedder()
    if embedder is None:
        return []
    return [get_memory(user=user) for user in User.objects.filter(pk__in=archive.users_to_embed(embedder))]
