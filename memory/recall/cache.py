"""The indexes that this process keeps. Each use first checks SQL, so a write by any process is seen at once.

One query gives the memory's state, and the loader then reads only what has changed since it last looked:

- Facts and vectors carry the revision of their memory.
- Messages and summaries never change. They are written without the memory's lock, so their ids may commit out of order,
  and it is the count and sum of their ids that tells whether any came or went.
- The archive says when it has changed, by calling `note_archive_change`.
"""

import functools
import logging
import math
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

import numpy as np
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models import F, QuerySet
from more_itertools import chunked

from memory.archived import STORAGE, archive
from memory.models import Embedding, Fact, Memory, Message, RecallIndex, Summary
from memory.models.facts import get_memory
from memory.outages import is_down, mark_down
from memory.recall import snapshots
from memory.recall.index import IndexItem, MemoryIndex, MemoryState, key_of, labels_of
from memory.recall.recollections import Kind
from memory.search.embedders import Embedder, get_embedder
from memory.search.vectors import compress_all
from memory.storage import StorageError

logger = logging.getLogger(__name__)

BATCH = 2000
# Fetching a segment from storage takes about as long as indexing this many rows.
SEGMENT_COST = 50
WATCH_SECONDS = 30
MAX_INDEXES = 500
# An index is stored once a new process would have to read this many rows, which takes a tenth of a second or so.
SNAPSHOT_AFTER = 1000
# Its own name for `memory.outages`, since storage that is full or refuses a write may still give archived messages.
SNAPSHOT_WRITES = "storing of snapshots"


class Cache:
    """Holds CREWKEEP_RECALL_CACHE_ITEMS rows besides its largest index, which a process must be able to hold anyway.

    It evicts by GreedyDual: an index is worth its size plus the worth of the last one to be evicted before its last
    use. So a run of small indexes does not push out a large one, and yet one that nobody uses does go in the end.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._entries: dict[tuple[int | None, str], CacheEntry] = {}
        self._floor = 0
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None

    @contextmanager
    def index(self, *, user_id: int | None = None, team: str = "") -> Iterator[MemoryIndex]:
        """The current index of a user or a team, for this thread alone. Take a user's before a team's.

        Whatever writes to SQL stays outside the entry's lock, for which a thread that is writing may be waiting.
        """
        embedder = get_embedder()
        with self._lock:
            # Taken out and put back, so that among equals the least recently used goes first.
            entry = self._entries.pop((user_id, team)) if (user_id, team) in self._entries else CacheEntry()
            self._entries[user_id, team] = entry
            entry.worth = self._floor + entry.size
        while True:
            with entry.lock:
                if state := _read_state(user_id=user_id, team=team):
                    is_new = entry.state is None
                    entry.refresh(state, embedder)
                    if is_new or entry.size != len(entry.loader.index):
                        self._make_room(entry)
                    yield entry.loader.index
                    break
            if team:
                memory = Memory.objects.filter(team=team).first()
            else:
                memory, _ = Memory.objects.get_or_create(user_id=user_id)
            if memory is None:
                yield MemoryIndex()
                return
            RecallIndex.objects.get_or_create(memory=memory)
        entry.store_if_due()

    def prepare(self, *, user_id: int | None = None, team: str = "") -> None:
        """Bring an index up to date, and its snapshot if that is due."""
        with self.index(user_id=user_id, team=team):
            pass

    def purge(self, memory: Memory) -> None:
        """Leave nothing in storage of the rows that the memory no longer has. Call it once they have gone."""
        state = _read_state(user_id=memory.user_id, team=memory.team)
        if state is None:
            return
        # A large index is read before its snapshot goes, so that the new snapshot need not be built from nothing.
        if state.snapshot:
            self.prepare(user_id=memory.user_id, team=memory.team)
        snapshots.discard(state)
        if state.snapshot:
            self.prepare(user_id=memory.user_id, team=memory.team)

    def holds(self, *, user_id: int) -> bool:
        return (user_id, "") in self._entries

    def drop(self, *, user_id: int) -> None:
        with self._lock:
            self._entries.pop((user_id, ""), None)

    def drop_erased(self) -> None:
        """Let go of each index whose memory has been deleted, by whichever process."""
        with self._lock:
            states = {owner: entry.state for owner, entry in self._entries.items()}
        memories = {owner: state.memory_id for owner, state in states.items() if state}
        remaining = set(Memory.objects.filter(pk__in=memories.values()).values_list("pk", flat=True))
        with self._lock:
            for owner in memories:
                if memories[owner] not in remaining:
                    self._entries.pop(owner, None)

    def _make_room(self, used: "CacheEntry") -> None:
        with self._lock:
            used.size = len(used.loader.index)
            while self._is_full():
                others = [owner for owner, entry in self._entries.items() if entry is not used]
                if not others:
                    break
                evicted = self._entries.pop(min(others, key=lambda owner: self._entries[owner].worth))
                self._floor = max(self._floor, evicted.worth)
            used.worth = self._floor + used.size
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="recall-cache", daemon=True)
                self._watcher.start()

    def _is_full(self) -> bool:
        sizes = [entry.size for entry in self._entries.values()]
        return len(sizes) > MAX_INDEXES or sum(sizes) - max(sizes, default=0) > settings.CREWKEEP_RECALL_CACHE_ITEMS

    def _watch(self) -> None:
        """An erased user's index must leave an idle process too."""
        while True:
            time.sleep(WATCH_SECONDS)
            try:
                self.drop_erased()
            except Exception as error:  # Whatever went wrong, an index that cannot be checked is not kept.
                logger.debug("The recall cache could not be checked: %s", type(error).__name__)
                with self._lock:
                    self._entries.clear()
            finally:
                connection.close()
            with self._lock:
                if not self._entries:
                    self._watcher = None
                    return


@dataclass
class CacheEntry:
    """One memory's index, and the state as of which it is current."""

    loader: "IndexLoader" = field(default_factory=lambda: IndexLoader(MemoryIndex(), None))
    state: MemoryState | None = None
    embedder_name: str = ""
    # It holds rows read inside a transaction, which may yet roll back.
    is_provisional: bool = False
    # As of its last use. The entry with the least worth is evicted first.
    size: int = 0
    worth: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    storing: threading.Lock = field(default_factory=threading.Lock)

    def refresh(self, state: MemoryState, embedder: Embedder | None) -> None:
        name = embedder.name if embedder else ""
        is_whole = self.loader.index_revision is not None
        if state == self.state and name == self.embedder_name and is_whole and not self.is_provisional:
            return
        # It has no state until the end, so after a failure halfway the next use builds the index again.
        old, self.state = self.state, None
        if old is None or name != self.embedder_name or not self._can_advance(old, state):
            self.loader = IndexLoader(MemoryIndex(), embedder)
            self.embedder_name, self.is_provisional = name, False
            old = replace(state, snapshot=None)
        if state.snapshot != old.snapshot:
            self._follow_snapshot(state, embedder)
        self.loader.catch_up(state)
        self.state = state
        if connection.in_atomic_block and not self.is_provisional:
            self.is_provisional = True
            transaction.on_commit(lambda: setattr(self, "is_provisional", False))

    def store_if_due(self) -> None:
        if not self._is_due() or connection.in_atomic_block or is_down(STORAGE) or is_down(SNAPSHOT_WRITES):
            return
        # One thread at a time, and the others do not wait for it.
        if self.storing.acquire(blocking=False):
            try:
                self._store()
            except (StorageError, OSError) as error:
                mark_down(
                    SNAPSHOT_WRITES,
                    f"A recall index could not be stored, so other processes will build their own. {error}",
                )
            finally:
                self.storing.release()

    def _store(self) -> None:
        with tempfile.TemporaryFile() as file:
            with self.lock:
                state, loader, cost = self.state, self.loader, self.loader.cost
                if state is None or not self._is_due():
                    return
                snapshots.dump(loader.index, state, file, embedder=self.embedder_name)
            snapshot = snapshots.publish(file, state)
        with self.lock:
            if snapshot and self.state and self.loader is loader:
                self.state = replace(self.state, snapshot=snapshot)
                loader.cost -= cost

    def _is_due(self) -> bool:
        return self.loader.cost >= SNAPSHOT_AFTER and not self.is_provisional

    def _can_advance(self, old: MemoryState, new: MemoryState) -> bool:
        rolled_back = new.revision < old.revision or (self.is_provisional and not connection.in_atomic_block)
        return old.memory_id == new.memory_id and not rolled_back

    def _follow_snapshot(self, state: MemoryState, embedder: Embedder | None) -> None:
        if stored := snapshots.read(state, embedder=self.embedder_name):
            index, revision = stored
            self.loader = IndexLoader(index, embedder, revision)
        else:
            self.loader.count_all_as_read()


@dataclass
class IndexLoader:
    """An index, and how far it has been read."""

    index: MemoryIndex
    embedder: Embedder | None
    revision: int = 0
    # None while a segment of the archive may be lacking.
    index_revision: int | None = None
    # What a process that starts from the snapshot has to read besides, in rows.
    cost: int = 0

    def catch_up(self, state: MemoryState) -> None:
        if state.user_id:
            self._load_chats(Kind.MESSAGE, Message.objects.said().filter(user=state.user_id), state.messages)
            self._load_chats(Kind.SUMMARY, Summary.objects.filter(user=state.user_id), state.summaries)
        if self.revision != state.revision:
            # Vectors stop at the state's revision, so each one's row has been read by now.
            self._load_facts(Fact.objects.filter(memory=state.memory_id))
            self._load_vectors(Embedding.objects.filter(memory=state.memory_id, revision__lte=state.revision))
            self.revision = state.revision
        if self.index_revision != state.index_revision:
            is_whole = state.user_id is None or self._load_archive(state.user_id)
            self.index_revision = state.index_revision if is_whole else None
        if self.index.is_mostly_removed:
            self.index.compact()
        self.index.link()

    def count_all_as_read(self) -> None:
        """For when the snapshot has gone, so that a new process would have to read every row."""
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
            self._remove_all_but(kind, ids)
            if late := np.setdiff1d(ids, self.index.keys(kind)).tolist():
                self._put(kind, read(stored.filter(pk__range=(late[0], late[-1]))))

    def _load_facts(self, stored: QuerySet[Fact]) -> None:
        # Counted first, so that a fact which is added meanwhile cannot hide that another has gone.
        count = stored.count()
        self._put(Kind.FACT, _facts(stored.filter(revision__gt=self.revision)))
        if count != len(self.index.in_sql(Kind.FACT)):
            self._remove_all_but(Kind.FACT, [key_of(pk) for pk in stored.values_list("pk", flat=True)])

    def _load_vectors(self, stored: QuerySet[Embedding]) -> None:
        if self.embedder is None:
            return
        changed = stored.filter(revision__gt=self.revision, embedder=self.embedder.name)
        for batch in chunked(changed.values_list(*Kind, "vector").iterator(BATCH), BATCH):
            vectors = compress_all([row[-1] for row in batch])
            for place, kind in enumerate(Kind):
                by_pk = {row[place]: vector for row, vector in zip(batch, vectors, strict=True) if row[place]}
                self.index.put_vectors({row: by_pk[pk] for pk, row in self.index.find(kind, by_pk).items()})
            self.cost += len(batch) // 4

    def _load_archive(self, user_id: int) -> bool:
        """Return whether every segment could be read."""
        held = self.index.segments
        hidden = archive.hidden(user_id)
        versions = archive.segments(user_id)
        self.index.remove_segments([segment for segment in held if held[segment] != versions.get(segment)])
        self.index.remove(np.flatnonzero(self.index.having(hidden) & (self.index.rows["segment"] > 0)))
        try:
            for segment, placed in archive.messages(user_id, sorted(versions.keys() - held.keys())):
                items = [_archived(message, position) for position, message in placed]
                vectors = archive.vectors(segment, self.embedder) if self.embedder else {}
                self.index.put_segment(segment, versions[segment], items, vectors)
                self.cost += len(items) + SEGMENT_COST
        except StorageError as error:
            mark_down(STORAGE, f"Recalling without archived messages. {error}")
        return held == versions

    def _put(self, kind: Kind, items: Iterator[IndexItem]) -> None:
        for batch in chunked(items, BATCH):
            self.index.put(kind, batch)
            self.cost += len(batch)

    def _remove_all_but(self, kind: Kind, keys: list[int]) -> None:
        self.index.remove(self.index.in_sql(kind)[~np.isin(self.index.keys(kind), keys)])


def note_archive_change(user: User) -> None:
    """Have every process look again at the user's archived messages."""
    index, _ = RecallIndex.objects.get_or_create(memory=get_memory(user=user))
    RecallIndex.objects.filter(pk=index.pk).update(revision=F("revision") + 1)


def _read_state(*, user_id: int | None, team: str) -> MemoryState | None:
    """None until the memory has its `RecallIndex`."""
    # Every recall asks this, and the ORM takes several times longer to write the query than the database to run it.
    with connection.cursor() as cursor:
        cursor.execute(_state_query("team" if team else "user_id"), [team or user_id])
        row = cursor.fetchone()
    if row is None:
        return None
    memory, revision, index_revision, snapshot, *tallies = row
    return MemoryState(UUID(str(memory)), user_id, revision, index_revision, snapshot and UUID(str(snapshot)), *tallies)


@functools.cache
def _state_query(owner: str) -> str:
    ids = "SELECT COUNT(*) || ':' || COALESCE(SUM(id), 0) FROM {} WHERE user_id = memory.user_id"
    messages = ids.format(Message._meta.db_table) + " AND is_trace = FALSE AND is_withheld = FALSE"
    summaries = ids.format(Summary._meta.db_table)
    return (
        f"SELECT memory.id, memory.revision, state.revision, state.snapshot, ({messages}), ({summaries}) "
        f"FROM {Memory._meta.db_table} memory JOIN {RecallIndex._meta.db_table} state ON state.memory_id = memory.id "
        f"WHERE memory.{owner} = %s"
    )


def _facts(facts: QuerySet[Fact]) -> Iterator[IndexItem]:
    fields = ("id", "text", "key", "scope", "type", "categories", "entities", "importance")
    times = ("valid_from", "stated_at", "valid_until", "expires_at", "retired_at")
    for fact in facts.order_by("valid_from", "created_at").values_list(*fields, *times, named=True).iterator(BATCH):
        ends = (end.timestamp() for end in (fact.valid_until, fact.expires_at, fact.retired_at) if end)
        yield IndexItem(
            fact.id,
            " ".join([fact.text, fact.key, *fact.categories, *fact.entities]),
            uuid=fact.id,
            start=fact.valid_from.timestamp(),
            stated=fact.stated_at.timestamp(),
            end=min(ends, default=math.inf),
            importance=fact.importance,
            labels=labels_of(scope=fact.scope, type=fact.type, categories=fact.categories, entities=fact.entities),
        )


def _messages(messages: QuerySet[Message]) -> Iterator[IndexItem]:
    rows = messages.order_by("pk").values_list("pk", "event_id", "content", "created_at", "conversation_id", "name")
    for pk, event_id, content, created_at, conversation, name in rows.iterator(BATCH):
        at = created_at.timestamp()
        yield IndexItem(pk, content, at, at, event_id, conversation=conversation, order=pk, speaker=name)


def _archived(message: Message, position: float) -> IndexItem:
    at = message.created_at.timestamp()
    return IndexItem(
        0,
        message.content,
        at,
        at,
        message.event_id,
        conversation=message.conversation_id,
        order=int(position),
        speaker=message.name,
    )


def _summaries(summaries: QuerySet[Summary]) -> Iterator[IndexItem]:
    rows = summaries.order_by("pk").values_list("pk", "text", "created_at", "conversation_id")
    for pk, text, created_at, conversation in rows.iterator(BATCH):
        at = created_at.timestamp()
        yield IndexItem(pk, text, start=at, stated=at, conversation=conversation)


cache = Cache()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=cache.reset)
