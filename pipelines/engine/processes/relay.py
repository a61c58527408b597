"""A run's end of the pipe, which all its threads share."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from crewai.hooks.dispatch import HookAborted
from django.db import connections

from memory.errors import InvalidInput
from memory.jobs import LeaseLost
from pipelines.engine.processes.pipe import Pipe, Reply, Request
from pipelines.journal.relay import Relay
from pipelines.journal.scopes import Scope, current_scope

T = TypeVar("T")


class PipeRelay(Relay):
    def __init__(self, pipe: Pipe) -> None:
        self._changed = threading.Condition()
        self._busy = 0
        self._pipe = pipe
        self._asking = threading.Lock()
        self._pid = os.getpid()

    def serve(self, work: Callable[[], T]) -> T:
        """Do the work, wait for the calls of its parallel branches, and raise the reason to stop if there is one."""
        try:
            return work()
        finally:
            with self._changed:
                self._changed.wait_for(lambda: not self._busy)
            if self.reason:
                raise self.reason

    def ask(self, request: Callable[[], T]) -> T:
        if os.getpid() != self._pid:
            raise InvalidInput("A process that a crew starts cannot call a model or Crewkeep's tools. Use threads.")
        scope = current_scope.get(Scope())
        with self._asking:
            try:
                self._pipe.send(Request(request, scope.path, scope.task, scope.agent))
                reply = self._pipe.receive()
            except (EOFError, OSError):
                raise LeaseLost() from None
        return reply.result()

    @contextmanager
    def busy(self) -> Iterator[None]:
        with self._changed:
            self._busy += 1
        try:
            yield
        finally:
            close_connections()
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def abort(self) -> Exception:
        return HookAborted("The run is stopping.")

    def finish(self, reply: Reply) -> None:
        # The lock is kept, so that no thread that is left over asks anything more.
        self._asking.acquire()
        with suppress(OSError):
            self._pipe.send(reply)


def close_connections() -> None:
    """Close what a tool or a callback opened on this thread, so that a run holds none while it waits."""
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None and not connection.in_atomic_block:
            connection.close()
