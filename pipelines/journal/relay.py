"""Keeps a run's bookkeeping on the worker's own thread while the crew runs on others.

CrewAI calls models and tools on throwaway threads and inside event loops. Writing from there would open a
database connection for each call. It also swallows exceptions, so the reason to stop is kept here.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TypeVar

from django.db import connections

T = TypeVar("T")

WATCH_SECONDS = 1


class Relay:
    def __init__(self, abort: Callable[[str], Exception]) -> None:
        """`abort` makes the one kind of exception that the crew neither retries nor hides."""
        self.abort = partial(abort, "The run is stopping.")
        self.reason: BaseException | None = None
        self._errands: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._lock = threading.Lock()
        self._home = threading.current_thread()
        self._busy = 0
        self._closed = False

    def serve(self, work: Callable[[], T], *, watch: Callable[[], None]) -> T:
        """Do the work on another thread, and its errands on this one. If `watch` raises, the work is abandoned."""
        outcome: Future[T] = Future()
        threading.Thread(target=copy_context().run, args=(self._work, work, outcome), name="crew", daemon=True).start()
        try:
            watched = monotonic()
            # A parallel branch may still be in a call when the crew ends, and that call is already paid for.
            while not outcome.done() or self._busy:
                with suppress(Empty):
                    self._errands.get(timeout=WATCH_SECONDS)()
                if monotonic() - watched >= WATCH_SECONDS:
                    watch()
                    watched = monotonic()
        finally:
            self._close()
        if self.reason:
            raise self.reason
        return outcome.result()

    def ask(self, errand: Callable[[], T]) -> T:
        """Have the serving thread do this, and wait for it."""
        if threading.current_thread() is self._home:
            return errand()
        answer: Future[T] = Future()
        with self._lock:
            if self._closed:
                raise self.abort()
            self._errands.put(partial(self._answer, errand, answer))
        return answer.result()

    def stop(self, reason: BaseException) -> Exception:
        """Keep the first reason, and return the exception that unwinds the crew."""
        self.reason = self.reason or reason
        return self.abort()

    @property
    def is_stopping(self) -> bool:
        return self._closed or self.reason is not None

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Marks work on one of the crew's threads that must be waited for."""
        with self._lock:
            self._busy += 1
        try:
            yield
        finally:
            if threading.current_thread() is not self._home:
                close_connections()
            with self._lock:
                self._busy -= 1
            self._wake()

    def _work(self, work: Callable[[], T], outcome: Future[T]) -> None:
        try:
            with self.busy():
                outcome.set_result(work())
        except BaseException as error:
            self.stop(error)
            outcome.set_exception(error)
            self._wake()

    def _answer(self, errand: Callable[[], T], answer: Future[T]) -> None:
        try:
            if self._closed:
                raise self.abort()
            answer.set_result(errand())
        except BaseException as error:
            answer.set_exception(error if isinstance(error, Exception) else self.stop(error))

    def _wake(self) -> None:
        self._errands.put(lambda: None)

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        while not self._errands.empty():
            self._errands.get()()


def close_connections() -> None:
    """Close what a tool or a callback opened on this thread, which nothing else would."""
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None and not connection.in_atomic_block:
            connection.close()
