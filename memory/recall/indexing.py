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

from memory.errors import NotFound
from memory.facts.banks import get_bank, writing
from memory.jobs import Lease, Status, enqueue, shutdown
from memory.models import Bank, Embedding, Fact, Indexing, Message, Summary
from memory.recall.archived import get_archive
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
    banks: int


def index_later(user: User) -> None:
    """Have the user's new messages and summaries embedded, once the current transaction commits."""
    if get_embedder():
        # After the commit, a job that is still queued is sure to see the new rows.
        transaction.on_commit(lambda: queue_bank(get_bank(user=user)), robust=True)


def index_archive_later() -> None:
    """Have the archived messages embedded that left SQL without a vector."""
    for bank in _archives_behind():
        queue_bank(bank)


def index_missing() -> Queued:
    """Queue each memory that lacks vectors, after a change of embedder or an outage of it."""
    banks = _banks_behind()
    for bank in banks:
        queue_bank(bank)
    return Queued(len(banks))


def reindex_memories() -> Indexed:
    """Embed now whatever has no vector from the current embedder."""
    if (embedder := get_embedder()) and _model_was_swapped(embedder):
        get_archive().drop_vectors()
        Embedding.objects.filter(embedder=embedder.name).delete()
    embedded = 0
    for bank in _banks_behind():
        with suppress(NotFound):  # Its user was erased meanwhile.
            embedded += sum(index_bank(bank))
    return Indexed(embedded)


def stale_vectors() -> dict[str, int]:
    """How many vectors each other embedder has left. Recall finds their rows by keywords alone."""
    if (embedder := get_embedder()) is None:
        return {}
    others = Embedding.objects.filter(Q(embedder__lt=embedder.name) | Q(embedder__gt=embedder.name))
    return dict(others.values_list("embedder").annotate(Count("pk")))


def perform(lease: Lease[Indexing]) -> None:
    for _ in index_bank(lease.job.bank, guard=lease.guard):
        if shutdown.requested():
            return lease.hand_back()
    return None


def index_bank(bank: Bank, *, guard: Callable[[], AbstractContextManager[Any]] = nullcontext) -> Iterator[int]:
    """Embed batch by batch, and yield the size of each."""
    if (embedder := get_embedder()) is None:
        return
    embedded = 0
    archived = get_archive().embed(bank.user_id, embedder) if bank.user_id else ()
    for size in chain(_embed_rows(bank, embedder, guard), archived):
        embedded += size
        yield size
    if embedded >= SNAPSHOT_AFTER:
        cache.prepare(user_id=bank.user_id, team=bank.team)


def _embed_rows(bank: Bank, embedder: Embedder, guard: Callable[[], AbstractContextManager[Any]]) -> Iterator[int]:
    for kind in Kind:
        missing = _without_vector(kind, embedder).order_by("pk")
        missing = missing.filter(bank=bank) if kind is Kind.FACT else missing.filter(user__bank=bank)
        batch = list(missing[:BATCH])
        while batch:
            embeddings = _embed(embedder, kind, batch)
            with guard(), writing(bank):
                _save(bank, kind, embeddings)
            yield len(batch)
            batch = list(missing.filter(pk__gt=batch[-1].pk)[:BATCH])


def embed_fact(fact: Fact) -> Embedding | None:
    """An unsaved vector. A fact is worth keeping without one, so a failing embedder only causes a warning."""
    try:
        return _embed(embedder, Kind.FACT, [fact])[0] if (embedder := get_embedder()) else None
    except EmbedderError as error:
        logger.warning("The fact is kept, and found by keywords until `reindex`. %s", error)
        return None


def keep_vector(bank: Bank, embedding: Embedding | None) -> None:
    """Store what `embed_fact` made, inside `writing(bank)`."""
    if embedding:
        embedding.bank, embedding.revision = bank, bank.revision
        embedding.save()


def _model_was_swapped(embedder: Embedder) -> bool:
    """Whether another model now answers to the embedder's name. The oldest vector is made again to find out."""
    oldest = Embedding.objects.filter(embedder=embedder.name).exclude(vector=b"").order_by("revision").first()
    if oldest is None or (row := oldest.fact or oldest.message or oldest.summary) is None:
        return False
    return not embedder.reproduces(_text(row), unpack(oldest.vector))


def _embed(embedder: Embedder, kind: Kind, rows: list[Remembered]) -> list[Embedding]:
    texts = {row.pk: _text(row) for row in rows}
    understood = {pk: text for pk, text in texts.items() if embedder.understands(text)}
    vectors = dict(zip(understood, map(pack, embedder.embed_documents(list(understood.values()))), strict=True))
    # An empty vector records that this embedder cannot read the text, so that it is not tried again.
    return [Embedding(embedder=embedder.name, vector=vectors.get(pk, b""), **{f"{kind}_id": pk}) for pk in texts]


def _text(row: Remembered) -> str:
    return row.content if isinstance(row, Message) else row.text


def _save(bank: Bank, kind: Kind, embeddings: list[Embedding]) -> None:
    by_pk = {getattr(embedding, f"{kind}_id"): embedding for embedding in embeddings}
    # Rows may have been forgotten or archived while they were being embedded.
    remaining = list(_rows(kind).filter(pk__in=by_pk).select_for_update(no_key=True).values_list("pk", flat=True))
    for embedding in embeddings:
        embedding.bank, embedding.revision = bank, bank.revision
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
    return _rows(kind).exclude(Exists(done.exclude(vector=b"") if isinstance(embedder, BilingualEmbedder) else done))


def _banks_behind() -> list[Bank]:
    if (embedder := get_embedder()) is None:
        return []
    banks = set(Bank.objects.filter(pk__in=_without_vector(Kind.FACT, embedder).values("bank")))
    for kind in (Kind.MESSAGE, Kind.SUMMARY):
        users = User.objects.filter(pk__in=_without_vector(kind, embedder).values("user"))
        banks.update(get_bank(user=user) for user in users)
    return list(banks.union(_archives_behind()))


def _archives_behind() -> list[Bank]:
    if (embedder := get_embedder()) is None:
        return []
    return [get_bank(user=user) for user in User.objects.filter(pk__in=get_archive().users_to_embed(embedder))]


def queue_bank(bank: Bank) -> None:
    if get_embedder() and not bank.indexings.filter(status=Status.QUEUED).exists():
        bank.indexings.exclude(finished_at=None).delete()
        enqueue(Indexing.objects.create(bank=bank))
