"""Runs a source's code under the journal, and makes a result of what it did."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from crewai.hooks.dispatch import HookAborted
from django.db import connections

from memory.database import OUTAGES
from memory.errors import CrewkeepError, InvalidInput
from memory.jobs.lease import LeaseLost
from pipelines.engine.flows.values import data_of, text_of
from pipelines.engine.loading import explain, launch, load_failure, take_charge
from pipelines.engine.processes.pipe import Pipe, PipeReply, PipeRequest
from pipelines.engine.program import Program
from pipelines.engine.results import CrewFailed, CrewResult
from pipelines.execution import Execution
from pipelines.journal.calls import as_stored
from pipelines.journal.scopes import Channel, Scope, current_scope

T = TypeVar("T")


class PipeChannel(Channel):
    """A run's end of the pipe, which all its threads share."""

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
                self._pipe.send(PipeRequest(request, scope.path, scope.task, scope.agent))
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
            _close_connections()
            with self._changed:
                self._busy -= 1
                self._changed.notify_all()

    def abort(self) -> Exception:
        return HookAborted("The run is stopping.")

    def finish(self, reply: PipeReply) -> None:
        # The lock is kept, so that no thread that is left over asks anything more.
        self._asking.acquire()
        with suppress(OSError):
            self._pipe.send(reply)


def run_source(execution: Execution, source: str, inputs: Mapping[str, Any], channel: PipeChannel) -> CrewResult:
    """Build the crew or Flow and run it, replaying whatever earlier attempts stored."""
    program, journal = Program(source, dict(inputs)), execution.journal
    try:
        with journal.scope.enter("crew", channel=channel, is_own_code=True) as scope:
            return channel.serve(partial(_run_program, program, scope))
    except CrewFailed:
        # Planning comes before any task, so its calls have none.
        for task in program.failed or [""]:
            channel.ask(partial(journal.discard_dead_end, task))
        raise


def _close_connections() -> None:
    """Close what a tool or a callback opened on this thread, so that a run holds none while it waits."""
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None and not connection.in_atomic_block:
            connection.close()


def _run_program(program: Program, scope: Scope) -> CrewResult:
    take_charge(program)
    try:
        returned = launch(program)
    except SystemExit as stop:
        if stop.code or not program.has_started:
            raise _failure(program, stop) from None
        returned = None
    except Exception as error:
        raise _failure(program, error) from None
    scope.refuse_if_stopping()
    # A script that prints its crew's error and goes on has still failed.
    if returned is None and program.error:
        raise _failure(program, program.error)
    result = program.result if returned is None else returned
    return CrewResult(as_stored(text_of(result)), as_stored(data_of(result)), program.has_memory)


def _failure(program: Program, error: BaseException) -> Exception:
    if isinstance(error, OUTAGES) or (isinstance(error, CrewkeepError) and program.has_started):
        return error
    if not program.has_started:
        return load_failure(program.source, error)
    where = "".join(f" in the {kind} {name}" for name, kind in list(program.failed.items())[:1])
    return CrewFailed(f"The crew failed{where}: {explain(error, program.source)}")
