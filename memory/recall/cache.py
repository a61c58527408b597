"""The indexes that this process keeps. Each use first checks SQL, so a write by any process is seen at once."""

import logging
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from django.conf import settings
from django.db import connection, transaction

from memory.models import Bank, RecallIndex
from memory.recall import snapshots
from memory.recall.archived import STORAGE
from memory.recall.index import MemoryIndex
from memory.recall.loading import Loader, Mark, read_mark
from memory.resting import is_resting, rest
from memory.search.embedders import Embedder, get_embedder
from memory.storage import StorageError

logger = logging.getLogger(__name__)

WATCH_SECONDS = 30
MAX_INDEXES = 500
# An index is stored once a new process would have to read this many rows, which takes a tenth of a second or so.
SNAPSHOT_AFTER = 1000
# Rested from by itself, since storage that is full or refuses a write may still give archived messages.
STORING = "storing of snapshots"


@dataclass
class Slot:
    loader: Loader = field(default_factory=lambda: Loader(MemoryIndex(), None))
    mark: Mark | None = None
    embedder_name: str = ""
    # It holds rows read inside a transaction, which may yet roll back.
    is_provisional: bool = False
    # Its size and its claim to stay, as of its last use.
    size: int = 0
    worth: int = 0
    lock: threading.Lock = field(default_factory=threading.Lock)
    storing: threading.Lock = field(default_factory=threading.Lock)

    def refresh(self, mark: Mark, embedder: Embedder | None) -> None:
        name = embedder.name if embedder else ""
        is_whole = self.loader.index_revision is not None
        if mark == self.mark and name == self.embedder_name and is_whole and not self.is_provisional:
            return
        old, self.mark = self.mark, None  # A failure halfway leaves an index that nobody will trust.
        if old is None or name != self.embedder_name or not self._can_advance(old, mark):
            self.loader, self.embedder_name, self.is_provisional = Loader(MemoryIndex(), embedder), name, False
            old = replace(mark, snapshot=None)
        if mark.snapshot != old.snapshot:
            self._follow_snapshot(mark, embedder)
        self.loader.catch_up(mark)
        self.mark = mark
        if connection.in_atomic_block and not self.is_provisional:
            self.is_provisional = True
            transaction.on_commit(lambda: setattr(self, "is_provisional", False))

    def store_if_due(self) -> None:
        if not self._is_due() or connection.in_atomic_block or is_resting(STORAGE) or is_resting(STORING):
            return
        # One thread at a time, and the others do not wait for it.
        if self.storing.acquire(blocking=False):
            try:
                self._store()
            except (StorageError, OSError) as error:
                rest(STORING, f"A recall index could not be stored, so other processes will build their own. {error}")
            finally:
                self.storing.release()

    def _store(self) -> None:
        with tempfile.TemporaryFile() as file:
            with self.lock:
                mark, loader, cost = self.mark, self.loader, self.loader.cost
                if mark is None or not self._is_due():
                    return
                snapshots.dump(loader.index, mark, file, embedder=self.embedder_name)
            snapshot = snapshots.publish(file, mark)
        with self.lock:
            if snapshot and self.mark and self.loader is loader:
                self.mark = replace(self.mark, snapshot=snapshot)
                loader.cost -= cost

    def _is_due(self) -> bool:
        return self.loader.cost >= SNAPSHOT_AFTER and not self.is_provisional

    def _can_advance(self, old: Mark, new: Mark) -> bool:
        rolled_back = new.revision < old.revision or (self.is_provisional and not connection.in_atomic_block)
        return old.bank_id == new.bank_id and not rolled_back

    def _follow_snapshot(self, mark: Mark, embedder: Embedder | None) -> None:
        if stored := snapshots.read(mark, embedder=self.embedder_name):
            index, revision = stored
            self.loader = Loader(index, embedder, revision)
        else:
            self.loader.count_all_as_read()


class Cache:
    """Holds CREWKEEP_RECALL_CACHE_ITEMS rows besides its largest index, which a process must be able to hold anyway.

    It evicts by GreedyDual: an index is worth its size plus the worth of the last one to be evicted before its last
    use. So a run of small indexes does not push out a large one, and yet one that nobody uses does go in the end.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._slots: dict[tuple[int | None, str], Slot] = {}
        self._floor = 0
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None

    @contextmanager
    def index(self, *, user_id: int | None = None, team: str = "") -> Iterator[MemoryIndex]:
        """The current index of a user or a team, for this thread alone. Take a user's before a team's.

        Whatever writes to SQL stays outside the slot's lock, for which a thread that is writing may be waiting.
        """
        embedder = get_embedder()
        with self._lock:
            # Taken out and put back, so that among equals the least recently used goes first.
            slot = self._slots.pop((user_id, team)) if (user_id, team) in self._slots else Slot()
            self._slots[user_id, team] = slot
            slot.worth = self._floor + slot.size
        while True:
            with slot.lock:
                if mark := read_mark(user_id=user_id, team=team):
                    is_new = slot.mark is None
                    slot.refresh(mark, embedder)
                    if is_new or slot.size != len(slot.loader.index):
                        self._make_room(slot)
                    yield slot.loader.index
                    break
            bank = Bank.objects.filter(team=team).first() if team else Bank.objects.get_or_create(user_id=user_id)[0]
            if bank is None:
                yield MemoryIndex()
                return
            RecallIndex.objects.get_or_create(bank=bank)
        slot.store_if_due()

    def prepare(self, *, user_id: int | None = None, team: str = "") -> None:
        """Bring an index up to date, and its snapshot if that is due."""
        with self.index(user_id=user_id, team=team):
            pass

    def purge(self, bank: Bank) -> None:
        """Leave nothing in storage of the rows that the bank no longer has. Call it once they have gone."""
        if (mark := read_mark(user_id=bank.user_id, team=bank.team)) is None:
            return
        if mark.snapshot:
            self.prepare(user_id=bank.user_id, team=bank.team)
        snapshots.discard(mark)
        if mark.snapshot:
            self.prepare(user_id=bank.user_id, team=bank.team)

    def holds(self, *, user_id: int) -> bool:
        return (user_id, "") in self._slots

    def drop(self, *, user_id: int) -> None:
        with self._lock:
            self._slots.pop((user_id, ""), None)

    def drop_erased(self) -> None:
        """Let go of each index whose bank has been deleted, by whichever process."""
        with self._lock:
            banks = {owner: mark.bank_id for owner, slot in self._slots.items() if (mark := slot.mark)}
        remaining = set(Bank.objects.filter(pk__in=banks.values()).values_list("pk", flat=True))
        with self._lock:
            for owner in banks:
                if banks[owner] not in remaining:
                    self._slots.pop(owner, None)

    def _make_room(self, used: Slot) -> None:
        with self._lock:
            used.size = len(used.loader.index)
            while self._is_full() and (others := [owner for owner, slot in self._slots.items() if slot is not used]):
                evicted = self._slots.pop(min(others, key=lambda owner: self._slots[owner].worth))
                self._floor = max(self._floor, evicted.worth)
            used.worth = self._floor + used.size
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="recall-cache", daemon=True)
                self._watcher.start()

    def _is_full(self) -> bool:
        sizes = [slot.size for slot in self._slots.values()]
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
                    self._slots.clear()
            finally:
                connection.close()
            with self._lock:
                if not self._slots:
                    self._watcher = None
                    return


cache = Cache()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=cache.reset)
