"""A few database connections, shared by many threads that mostly wait."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import LifoQueue
from time import monotonic

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper

# A connection that was in use this recently is not checked again, which would cost a query.
TRUSTED_SECONDS = 0.1

_borrower = threading.local()


class ConnectionPool:
    def __init__(self, size: int) -> None:
        # Last in, first out, so that a connection is opened only when all the open ones are in use.
        self._free: LifoQueue[tuple[BaseDatabaseWrapper, float]] = LifoQueue()
        for _ in range(size):
            connection = connections.create_connection(DEFAULT_DB_ALIAS)
            connection.inc_thread_sharing()
            self._free.put((connection, 0))

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Make one of the connections this thread's own."""
        self.take()
        try:
            yield
        finally:
            self.give_back()

    def take(self) -> None:
        connection, idle_since = self._free.get()
        connections[DEFAULT_DB_ALIAS], _borrower.pool = connection, self
        if connection.errors_occurred or monotonic() - idle_since > TRUSTED_SECONDS:
            connection.close_if_unusable_or_obsolete()

    def give_back(self) -> None:
        self._free.put((connections[DEFAULT_DB_ALIAS], monotonic()))
        del connections[DEFAULT_DB_ALIAS], _borrower.pool

    def close(self) -> None:
        while not self._free.empty():
            self._free.get()[0].close()


@contextmanager
def without_connection() -> Iterator[None]:
    """For a wait outside any transaction. A thread that has borrowed its connection lets others use it meanwhile."""
    pool: ConnectionPool | None = getattr(_borrower, "pool", None)
    if pool:
        pool.give_back()
    try:
        yield
    finally:
        if pool:
            pool.take()
