"""The shelves that this process keeps. Each use first checks SQL, so a write by any process is seen at once."""

import logging
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.conf import settings
from django.db import connection, transaction

from memory.models import Bank
from memory.recall.loading import Mark, catch_up, read_mark
from memory.recall.shelf import Shelf
from memory.search.embedders import get_embedder

logger = logging.getLogger(__name__)

WATCH_SECONDS = 30
MAX_SHELVES = 500


@dataclass
class Slot:
    shelf: Shelf = field(default_factory=Shelf)
    mark: Mark | None = None
    embedder: str = ""
    # It holds rows read inside a transaction, which may yet roll back.
    is_provisional: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)

    def refresh(self, mark: Mark, *, user_id: int | None, embedder: str) -> None:
        old = self.mark
        if old is None or not self._can_advance(old, mark, embedder):
            self.shelf, self.embedder, self.is_provisional = Shelf(), embedder, False
            old = Mark(mark.bank_id)
        if old != mark:
            self.mark = None  # A failure halfway leaves a shelf that nobody will trust.
            catch_up(self.shelf, user_id=user_id, embedder=embedder, old=old, new=mark)
            self.mark = mark
            if connection.in_atomic_block and not self.is_provisional:
                self.is_provisional = True
                transaction.on_commit(lambda: setattr(self, "is_provisional", False))

    def _can_advance(self, old: Mark, new: Mark, embedder: str) -> bool:
        rolled_back = new.revision < old.revision or (self.is_provisional and not connection.in_atomic_block)
        is_same = old.bank_id == new.bank_id and self.embedder == embedder
        return is_same and not rolled_back and not self.shelf.is_mostly_struck


class Cache:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._slots: OrderedDict[tuple[int | None, str], Slot] = OrderedDict()
        self._lock = threading.Lock()
        self._watcher: threading.Thread | None = None

    @contextmanager
    def shelf(self, *, user_id: int | None = None, team: str = "") -> Iterator[Shelf]:
        """The current shelf of a user or a team, for this thread alone. Take a user's before a team's."""
        embedder = configured.name if (configured := get_embedder()) else ""
        with self._lock:
            slot = self._slots.get((user_id, team)) or self._slots.setdefault((user_id, team), Slot())
            self._slots.move_to_end((user_id, team))
        while True:
            with slot.lock:
                if mark := read_mark(user_id=user_id, team=team):
                    if mark != slot.mark or slot.is_provisional or embedder != slot.embedder:
                        slot.refresh(mark, user_id=user_id, embedder=embedder)
                        self._trim()
                    yield slot.shelf
                    return
            if team:
                yield Shelf()
                return
            # Outside the slot's lock, for which a thread that holds the database's write lock may be waiting.
            Bank.objects.get_or_create(user_id=user_id)

    def holds(self, *, user_id: int) -> bool:
        return (user_id, "") in self._slots

    def drop(self, *, user_id: int) -> None:
        with self._lock:
            self._slots.pop((user_id, ""), None)

    def drop_erased(self) -> None:
        """Let go of each shelf whose bank has been deleted, by whichever process."""
        with self._lock:
            banks = {owner: mark.bank_id for owner, slot in self._slots.items() if (mark := slot.mark)}
        remaining = set(Bank.objects.filter(pk__in=banks.values()).values_list("pk", flat=True))
        with self._lock:
            for owner in banks:
                if banks[owner] not in remaining:
                    self._slots.pop(owner, None)

    def _trim(self) -> None:
        with self._lock:
            size = sum(len(slot.shelf) for slot in self._slots.values())
            # The newest stays, even if it is over the limit by itself.
            while len(self._slots) > (1 if size > settings.CREWKEEP_RECALL_CACHE_ITEMS else MAX_SHELVES):
                size -= len(self._slots.popitem(last=False)[1].shelf)
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, name="recall-cache", daemon=True)
                self._watcher.start()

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
