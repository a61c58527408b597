"""One pass through a project's code, and the crews and Flows that it starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from memory.errors import InvalidInput
from pipelines.execution import current
from pipelines.journal.scopes import Scope
from pipelines.llm.keys import MASK
from pipelines.models import Run


class Reached(BaseException):
    """Ends an inspection at the first kickoff. Its arguments are what was to start, and with which inputs."""


class Refused(BaseException):
    """Ends an inspection with an error that CrewAI would hide, which is its one argument."""


@dataclass
class Program:
    source: str
    # Laid over those that the first kickoff is given.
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
    error: Exception | None = None
    # The tasks and steps that raised, as the journal names them, each with the word for it.
    failed: dict[str, str] = field(default_factory=dict)

    def claim_first(self, runnable: object, inputs: Any) -> bool:
        """Whether this is the first kickoff, which stands for the whole run."""
        if self.is_inspection:
            raise Reached(runnable, inputs or {})
        is_first, self.has_started = not self.has_started, True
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

    def inputs_over(self, own: dict[str, Any] | None, *, known: set[str] | None) -> dict[str, Any]:
        """`known` are the names that the crew or Flow can use, if that can be told."""
        if self.arguments:
            return own or {}
        execution = current()
        is_asked_for = self.inputs and execution.run.origin != Run.Origin.FOLLOW_UP
        if is_asked_for and known is not None and not known & set(self.inputs):
            raise execution.journal.scope.stop(self._unused(known))
        defaults = {name: value for name, value in (own or {}).items() if name not in self.inputs}
        plain = {name: value for name, value in defaults.items() if type(value) in (str, int, float)}
        if plain and self.is_script:
            # A script's own inputs may hold the time.
            stored = execution.journal.pin("default inputs", plain)
            defaults |= {name: stored[name] for name in plain if stored.get(name, MASK) != MASK}
        return defaults | self.inputs

    def _unused(self, known: set[str]) -> InvalidInput:
        return InvalidInput(
            f"The crew in {self.source} would use none of the inputs {', '.join(self.inputs)}. "
            f"It takes: {', '.join(sorted(known)) or 'none'}. If a function takes them, add it as FILE.py:FUNCTION."
        )


def is_outermost(scope: Scope) -> bool:
    return scope.is_own_code and not scope.task


current_program: ContextVar[Program] = ContextVar("crewkeep_program")
