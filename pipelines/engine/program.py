"""One pass through a project's code, and the crews and Flows that it starts."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from memory.errors import InvalidInput
from pipelines.execution import current
from pipelines.journal.scopes import Scope
from pipelines.llm.keys import MASK
from pipelines.models import Call, Run


class Reached(BaseException):
    """Ends an inspection at the first kickoff."""


class KickoffRefused(BaseException):
    """Ends an inspection with an error that CrewAI would hide, which is its one argument."""


@dataclass
class Program:
    source: str
    # Laid over those that the project gives its first kickoff.
    inputs: dict[str, Any]
    is_inspection: bool = False
    # Whether the first kickoff is the project's own, with inputs of its author's choice.
    is_script: bool = True
    # The inputs that the project's function took as parameters. It then gives its own kickoffs what it likes.
    arguments: dict[str, Any] = field(default_factory=dict)
    has_started: bool = False
    has_memory: bool = False
    # What the last kickoff outside any other returned, or raised.
    result: Any = None
    error: BaseException | None = None
    # What an inspection found: the crew or Flow that was to start, and its inputs.
    reached: tuple[Any, dict[str, Any]] | None = None
    # The tasks and steps that raised, as the journal names them, each with the word for it.
    failed: dict[str, str] = field(default_factory=dict)

    _first_inputs: dict[str, Any] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)
    # Only kickoffs on the program's own thread come in the same order on every attempt.
    thread: threading.Thread | None = None

    def claim_first(self, runnable: object, inputs: Any) -> bool:
        """Whether this is the first kickoff, which stands for the whole run."""
        if self.is_inspection:
            self.reached = self.reached or (runnable, inputs or {})
            raise Reached
        with self._lock:
            is_first, self.has_started = not self.has_started, True
            if is_first:
                self._first_inputs = dict(inputs or {})
        return is_first

    @contextmanager
    def kickoff(self, name: str = "") -> Iterator[Scope]:
        """Surrounds the work of a crew, a lone agent or a Flow."""
        outer = current().journal.scope
        try:
            with outer.enter(name) as scope:
                yield scope
                scope.refuse_if_interrupted()
        except Exception as error:
            if is_outermost(outer):
                self.error = error
            raise

    def finished(self, result: Any) -> None:
        if is_outermost(current().journal.scope):
            self.result, self.error = result, None

    def inputs_for(self, own: dict[str, Any] | None, *, is_first: bool, known: set[str] | None) -> dict[str, Any]:
        """What a kickoff gets in place of its own. `known` are the names that it can use, if that can be told."""
        execution, own = current(), own or {}
        scope = execution.journal.scope
        if self.arguments or not is_outermost(scope):
            return own if scope.in_call else with_first_times(own)
        is_asked_for = self.inputs and execution.run.origin != Run.Origin.FOLLOW_UP
        if is_first and is_asked_for and known is not None and not known & set(self.inputs):
            raise scope.stop(self._unused(known))
        # A later kickoff that the script gives the same value as the first means the same input.
        shared = {name for name in own if name in self._first_inputs and self._first_inputs[name] == own[name]}
        given = {name: value for name, value in self.inputs.items() if is_first or name in shared}
        return with_first_times({name: value for name, value in own.items() if name not in given}) | given

    def _unused(self, known: set[str]) -> InvalidInput:
        return InvalidInput(
            f"The crew in {self.source} would use none of the inputs {', '.join(self.inputs)}. "
            f"It takes: {', '.join(sorted(known)) or 'none'}. If a function takes them, add it as FILE.py:FUNCTION."
        )


def with_first_times(inputs: dict[str, Any]) -> dict[str, Any]:
    """An input that holds today's date keeps its first value, so that a resumed run sends the same prompts.

    Other inputs are left alone. One that differs may be another item's, in a loop or a parallel branch.
    """
    todays = {str(datetime.now(UTC).date()), str(datetime.now().astimezone().date())}
    times = {
        name: value for name, value in inputs.items() if isinstance(value, str) and any(day in value for day in todays)
    }
    if not times:
        return inputs
    pattern = inputs | {name: re.sub(r"[\d.]+", "", value) for name, value in times.items()}
    stored = current().record(Call.Kind.VALUE, "time", pattern, lambda: times)
    return inputs | {name: value for name, value in stored.items() if MASK not in value}


def is_outermost(scope: Scope) -> bool:
    return scope.is_own_code and not scope.task


current_program: ContextVar[Program] = ContextVar("crewkeep_program")
