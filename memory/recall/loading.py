"""Keeps an index in step with SQL and the archive, reading only what changed since it last looked.

Facts and vectors carry the revision of their bank. Messages and summaries never change and are written without
the bank's lock, so their ids may commit out of order: the count and sum of their ids tells whether any came or went.
The archive says when it has changed, through `note_change`.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

import numpy as np
from django.contrib.auth.models import User
from django.db import connection
from django.db.models import F, QuerySet

from memory.batches import batches
from memory.facts.banks import get_bank
from memory.models import Bank, Embedding, Fact, Message, RecallIndex, Summary
from memory.recall.archived import STORAGE, get_archive
from memory.recall.filters import labels_of
from memory.recall.index import Item, MemoryIndex, key_of
from memory.recall.recollections import Kind
from memory.resting import rest
from memory.search.embedders import Embedder
from memory.search.vectors import compress_all
from memory.storage import StorageError

BATCH = 2000
# Fetching a segment from storage takes about as long as indexing this many rows.
SEGMENT_COST = 50


@dataclass(frozen=True)
class Mark:
    """The state of a bank. While it stays the same, an index that was read at it is current."""

    bank_id: UUID
    user_id: int | None
    revision: int
    index_revision: int
    snapshot: UUID | None
    messages: str
    summaries: str


def note_change(user: User) -> None:
    """Have every process look again at the user's archived messages."""
    state, _ = RecallIndex.objects.get_or_create(bank=get_bank(user=user))
    RecallIndex.objects.filter(pk=state.pk).update(revision=F("revision") + 1)


def read_mark(*, user_id: int | None, team: str) -> Mark | None:
    """None until the bank has its `RecallIndex`."""
    # Every recall asks this, and the ORM takes several times longer to write the query than the database to run it.
    with connection.cursor() as cursor:
        cursor.execute(_mark_query("team" if team else "user_id"), [team or user_id])
        row = cursor.fetchone()
    if row is None:
        return None
    bank, revision, index_revision, snapshot, *tallies = row
    return Mark(UUID(str(bank)), user_id, revision, index_revision, snapshot and UUID(str(snapshot)), *tallies)


@cache
def _mark_query(owner: str) -> str:
    ids = "SELECT COUNT(*) || ':' || COALESCE(SUM(id), 0) FROM {} WHERE user_id = bank.user_id"
    messages = ids.format(Message._meta.db_table) + " AND is_trace = FALSE AND is_withheld = FALSE"
    summaries = ids.format(Summary._meta.db_table)
    return (
        f"SELECT bank.id, bank.revision, state.revision, state.snapshot, ({messages}), ({summaries}) "
        f"FROM {Bank._meta.db_table} bank JOIN {RecallIndex._meta.db_table} state ON state.bank_id = bank.id "
        f"WHERE bank.{owner} = %s"
    )


@dataclass
class Loader:
    """An index, and how far it has been read."""

    index: MemoryIndex
    embedder: Embedder | None
    revision: int = 0
    # None while a segment of the archive may be lacking.
    index_revision: int | None = None
    # What a process that starts from the snapshot has to read besides, in rows.
    cost: int = 0

    def catch_up(self, mark: Mark) -> None:
        if mark.user_id:
            self._load_chats(Kind.MESSAGE, Message.objects.said().filter(user=mark.user_id), mark.messages)
            self._load_chats(Kind.SUMMARY, Summary.objects.filter(user=mark.user_id), mark.summaries)
        if self.revision != mark.revision:
            # Vectors stop at the mark, so each one's row has been read by now.
            self._load_facts(Fact.objects.filter(bank=mark.bank_id))
            self._load_vectors(Embedding.objects.filter(bank=mark.bank_id, revision__lte=mark.revision))
            self.revision = mark.revision
        if self.index_revision != mark.index_revision:
            is_whole = mark.user_id is None or self._load_archive(mark.user_id)
            self.index_revision = mark.index_revision if is_whole else None
        if self.index.is_mostly_struck:
            self.index.compact()
        self.index.link()

    def count_all_as_read(self) -> None:
        """For when the snapshot has gone."""
        self.cost = len(self.index) + SEGMENT_COST * len(self.index.segments)

    def _load_chats(self, kind: Kind, stored: QuerySet[Any], expected: str) -> None:
        def tally() -> str:
            keys = self.index.keys(kind)
            return f"{len(keys)}:{keys.sum()}"

        read = _messages if kind is Kind.MESSAGE else _summaries
        if tally() != expected:
            self._put(kind, read(stored.filter(pk__gt=int(self.index.keys(kind).max(initial=0)))))
        if tally() != expected:
            ids = list(stored.values_list("pk", flat=True))
            self._strike_all_but(kind, ids)
            if late := np.setdiff1d(ids, self.index.keys(kind)).tolist():
                self._put(kind, read(stored.filter(pk__range=(late[0], late[-1]))))

    def _load_facts(self, stored: QuerySet[Fact]) -> None:
        # Counted first, so that a fact which is added meanwhile cannot hide that another has gone.
        count = stored.count()
        self._put(Kind.FACT, _facts(stored.filter(revision__gt=self.revision)))
        if count != len(self.index.in_sql(Kind.FACT)):
            self._strike_all_but(Kind.FACT, [key_of(pk) for pk in stored.values_list("pk", flat=True)])

    def _load_vectors(self, stored: QuerySet[Embedding]) -> None:
        if self.embedder is None:
            return
        changed = stored.filter(revision__gt=self.revision, embedder=self.embedder.name)
        for batch in batches(changed.values_list(*Kind, "vector").iterator(BATCH), BATCH):
            vectors = compress_all([row[-1] for row in batch])
            for place, kind in enumerate(Kind):
                by_pk = {row[place]: vector for row, vector in zip(batch, vectors, strict=True) if row[place]}
                self.index.put_vectors({row: by_pk[pk] for pk, row in self.index.find(kind, by_pk).items()})
            self.cost += len(batch) // 4

    def _load_archive(self, user_id: int) -> bool:
        """Return whether every segment could be read."""
        archive, held = get_archive(), self.index.segments
        hidden = archive.hidden(user_id)
        versions = archive.segments(user_id)
        self.index.strike_segments([segment for segment in held if held[segment] != versions.get(segment)])
        self.index.strike(np.flatnonzero(self.index.having(hidden) & (self.index.rows["segment"] > 0)))
        try:
            for segment, placed in archive.messages(user_id, sorted(versions.keys() - held.keys())):
                items = [_archived(message, position) for position, message in placed]
                vectors = archive.vectors(segment, self.embedder) if self.embedder else {}
                self.index.put_segment(segment, versions[segment], items, vectors)
                self.cost += len(items) + SEGMENT_COST
        except StorageError as error:
            rest(STORAGE, f"Recalling without archived messages. {error}")
        return held == versions

    def _put(self, kind: Kind, items: Iterator[Item]) -> None:
        for batch in batches(items, BATCH):
            self.index.put(kind, batch)
            self.cost += len(batch)

    def _strike_all_but(self, kind: Kind, keys: list[int]) -> None:
        self.index.strike(self.index.in_sql(kind)[~np.isin(self.index.keys(kind), keys)])


def _facts(facts: QuerySet[Fact]) -> Iterator[Item]:
    fields = ("id", "text", "key", "scope", "type", "categories", "entities", "importance")
    times = ("valid_from", "stated_at", "valid_until", "expires_at", "retired_at")
    for fact in facts.order_by("valid_from", "created_at").values_list(*fields, *times, named=True).iterator(BATCH):
        ends = (end.timestamp() for end in (fact.valid_until, fact.expires_at, fact.retired_at) if end)
        yield Item(
            fact.id,
            " ".join([fact.text, fact.key, *fact.categories, *fact.entities]),
            uuid=fact.id,
            start=fact.valid_from.timestamp(),
            stated=fact.stated_at.timestamp(),
            end=min(ends, default=math.inf),
            importance=fact.importance,
            labels=labels_of(scope=fact.scope, type=fact.type, categories=fact.categories, entities=fact.entities),
        )


def _messages(messages: QuerySet[Message]) -> Iterator[Item]:
    rows = messages.order_by("pk").values_list("pk", "event_id", "content", "created_at", "conversation_id", "name")
    for pk, event_id, content, created_at, conversation, name in rows.iterator(BATCH):
        at = created_at.timestamp()
        yield Item(pk, content, at, at, event_id, conversation=conversation, order=pk, speaker=name)


def _archived(message: Message, position: float) -> Item:
    at = message.created_at.timestamp()
    return Item(
        0,
        message.content,
        at,
        at,
        message.event_id,
        conversation=message.conversation_id,
        order=int(position),
        speaker=message.name,
    )


def _summaries(summaries: QuerySet[Summary]) -> Iterator[Item]:
    rows = summaries.order_by("pk").values_list("pk", "text", "created_at", "conversation_id")
    for pk, text, created_at, conversation in rows.iterator(BATCH):
        yield Item(pk, text, start=created_at.timestamp(), stated=created_at.timestamp(), conversation=conversation)
