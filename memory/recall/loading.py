"""Keeps a shelf in step with SQL, reading only what changed since it last looked.

Facts and vectors carry the revision of their bank. Messages and summaries never change and are written without
the bank's lock, so their ids may commit out of order: the count and sum of their ids tells whether any came or went.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet

from memory.batches import batches
from memory.models import Bank, Embedding, Fact, Message, Summary
from memory.recall.filters import labels_of
from memory.recall.recollections import Kind
from memory.recall.shelf import Item, Shelf
from memory.search.vectors import unpack

BATCH = 2000


@dataclass(frozen=True)
class Mark:
    """The state of a bank's rows. While it stays the same, a shelf that was read at it is current."""

    bank_id: UUID
    revision: int = 0
    ids: dict[Kind, str] = field(default_factory=dict)


def read_mark(*, user_id: int | None, team: str) -> Mark | None:
    # Every recall asks this, and the ORM takes several times longer to write the query than the database to run it.
    with connection.cursor() as cursor:
        cursor.execute(_mark_query("team" if team else "user_id"), [team or user_id])
        row = cursor.fetchone()
    if row is None:
        return None
    return Mark(UUID(str(row[0])), row[1], {Kind.MESSAGE: row[2], Kind.SUMMARY: row[3]})


@cache
def _mark_query(owner: str) -> str:
    ids = "SELECT COUNT(*) || ':' || COALESCE(SUM(id), 0) FROM {} WHERE user_id = bank.user_id"
    messages = ids.format(Message._meta.db_table) + " AND is_trace = FALSE AND is_withheld = FALSE"
    summaries = ids.format(Summary._meta.db_table)
    return f"SELECT id, revision, ({messages}), ({summaries}) FROM {Bank._meta.db_table} bank WHERE {owner} = %s"


def catch_up(shelf: Shelf, *, user_id: int | None, embedder: str, old: Mark, new: Mark) -> None:
    for kind in (Kind.MESSAGE, Kind.SUMMARY):
        if user_id and old.ids.get(kind) != new.ids[kind]:
            _load_chats(shelf, kind, user_id=user_id, expected=new.ids[kind])
    if old.revision != new.revision:
        # Vectors stop at the mark, so each one's row has been read by now.
        changed = {"bank": new.bank_id, "revision__gt": old.revision}
        _put(shelf, Kind.FACT, _facts(Fact.objects.filter(**changed)))
        _strike_forgotten(shelf, Fact.objects.filter(bank=new.bank_id))
        if embedder:
            _load_vectors(shelf, Embedding.objects.filter(**changed, revision__lte=new.revision, embedder=embedder))


def _load_chats(shelf: Shelf, kind: Kind, *, user_id: int, expected: str) -> None:
    known: dict[Any, int] = shelf.positions[kind]
    stored: QuerySet[Any] = Message.objects.said() if kind is Kind.MESSAGE else Summary.objects.all()
    stored = stored.filter(user=user_id)
    read = _messages if kind is Kind.MESSAGE else _summaries
    _put(shelf, kind, read(stored.filter(pk__gt=max(known, default=0))))
    if f"{len(known)}:{sum(known)}" != expected:
        ids = set(stored.values_list("pk", flat=True))
        shelf.strike(kind, known.keys() - ids)
        if late := ids - known.keys():
            _put(shelf, kind, read(stored.filter(pk__range=(min(late), max(late)))))


def _strike_forgotten(shelf: Shelf, stored: QuerySet[Fact]) -> None:
    known = shelf.positions[Kind.FACT]
    if known and stored.count() != len(known):
        shelf.strike(Kind.FACT, known.keys() - set(stored.values_list("pk", flat=True)))


def _put(shelf: Shelf, kind: Kind, items: Iterator[Item]) -> None:
    for batch in batches(items, BATCH):
        shelf.put(kind, batch)


def _facts(facts: QuerySet[Fact]) -> Iterator[Item]:
    fields = ("id", "text", "key", "scope", "type", "categories", "entities", "importance")
    times = ("valid_from", "stated_at", "valid_until", "expires_at", "retired_at")
    for fact in facts.order_by("valid_from", "created_at").values_list(*fields, *times, named=True).iterator(BATCH):
        ends = (end.timestamp() for end in (fact.valid_until, fact.expires_at, fact.retired_at) if end)
        yield Item(
            fact.id,
            " ".join([fact.text, fact.key, *fact.categories, *fact.entities]),
            start=fact.valid_from.timestamp(),
            stated=fact.stated_at.timestamp(),
            end=min(ends, default=math.inf),
            importance=fact.importance,
            labels=labels_of(scope=fact.scope, type=fact.type, categories=fact.categories, entities=fact.entities),
        )


def _messages(messages: QuerySet[Message]) -> Iterator[Item]:
    rows = messages.order_by("pk").values_list("pk", "content", "created_at", "conversation_id", "name")
    for pk, content, created_at, conversation, name in rows.iterator(BATCH):
        at = created_at.timestamp()
        yield Item(pk, content, start=at, stated=at, conversation=conversation, order=pk, speaker=name)


def _summaries(summaries: QuerySet[Summary]) -> Iterator[Item]:
    rows = summaries.order_by("pk").values_list("pk", "text", "created_at", "conversation_id")
    for pk, text, created_at, conversation in rows.iterator(BATCH):
        yield Item(pk, text, start=created_at.timestamp(), stated=created_at.timestamp(), conversation=conversation)


def _load_vectors(shelf: Shelf, embeddings: QuerySet[Embedding]) -> None:
    for *pks, vector in embeddings.values_list(*Kind, "vector").iterator(BATCH):
        kind, pk = next((kind, pk) for kind, pk in zip(Kind, pks, strict=True) if pk is not None)
        shelf.put_vector(kind, pk, unpack(vector))
