"""Keeps a run's database work on the worker's own thread, while the crew runs on others or in another process.

CrewAI calls models and tools on throwaway threads and inside event loops. Writing from there would open a
database connection for each call. It also swallows exceptions, so the reason to stop is kept here.
"""

import threading
from abc import ABC, abstractmethod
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


class Relay(ABC):
    def __init__(self, abort: Callable[[str], Exception]) -> None:
        """`abort` makes the one kind of exception that the crew neither retries nor hides."""
        self.abort = partial(abort, "The run is stopping.")
        self.reason: BaseException | None = None
        self._changed = threading.Condition()
        self._busy = 0

    @abstractmethod
    def serve(self, work: Callable[[], T]) -> T:
        """Do the work, and wait for the calls of its parallel branches, which are already paid for."""

    @abstractmethod
    def ask(self, request: Callable[[], T]) -> T:
        """Have the worker's thread do this, and wait for it."""

    def stop(self, reason: BaseException) -> Exception:
        """Keep the first reason, and return the exception that unwinds the crew."""
        self.reason = self.reason or reason
        return self.abort()

    @property
    def is_stopping(self) -> bool:
        return self.reason is not None

    def resume(self) -> None:  # noqa: B027 (only a Flow's step needs to know)
        """A call is about to return to the project's own code."""

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Marks work on one of the crew's threads that must be waited for."""
        with self._changed:
            self._busy += 1
        try:
            yield
        finally:
            self._left()
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def _left(self) -> None:
        """Close what a tool or a callback opened on this thread, which nothing else would."""
        for connection in connections.all(initialized_only=True):
            if connection.connection is not None and not connection.in_atomic_block:
                connection.close()


class ThreadRelay(Relay):
    """For Crewkeep's own crews, which run on a thread of the worker."""

    def __init__(self, abort: Callable[[str], Exception], *, watch: Callable[[], None]) -> None:
        """If `watch` raises, the work is abandoned."""
        super().__init__(abort)
        self._watch = watch
        self._requests: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._worker = threading.current_thread()
        self._closed = False

    def serve(self, work: Callable[[], T]) -> T:
        outcome: Future[T] = Future()
        threading.Thread(target=copy_context().run, args=(self._work, work, outcome), name="crew", daemon=True).start()
        try:
            watched = monotonic()
            while not outcome.done() or self._busy:
                with suppress(Empty):
                    self._requests.get(timeout=WATCH_SECONDS)()
                if monotonic() - watched >= WATCH_SECONDS:
                    self._watch()
                    watched = monotonic()
        finally:
            self._close()
        if self.reason:
            raise self.reason
        return outcome.result()

    def ask(self, request: Callable[[], T]) -> T:
        if threading.current_thread() is self._worker:
            return request()
        answer: Future[T] = Future()
        with self._changed:
            if self._closed:
                raise self.abort()
            self._requests.put(partial(copy_context().run, self._answer, request, answer))
        return answer.result()

    @property
    def is_stopping(self) -> bool:
        return self._closed or super().is_stopping

    @contextmanager
    def busy(self) -> Iterator[None]:
        try:
            with super().busy():
                yield
        finally:
            self._wake()

    def _left(self) -> None:
        if threading.current_thread() is not self._worker:
            super()._left()

    def _work(self, work: Callable[[], T], outcome: Future[T]) -> None:
        try:
            with self.busy():
                outcome.set_result(work())
        except BaseException as error:
            self.stop(error)
            outcome.set_exception(error)
            self._wake()

    def _answer(self, request: Callable[[], T], answer: Future[T]) -> None:
        try:
            if self._closed:
                raise self.abort()
            answer.set_result(request())
        except BaseException as error:
            answer.set_exception(error if isinstance(error, Exception) else self.stop(error))

    def _wake(self) -> None:
        self._requests.put(lambda: None)

    def _close(self) -> None:
        with self._changed:
            self._closed = True
        while not self._requests.empty():
            self._requests.get()()
