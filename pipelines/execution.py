"""One attempt at a run, as the code inside it sees it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any

from django.db import transaction

from memory import provenance
from memory.errors import CrewkeepError
from memory.jobs import Lease
from memory.version import VERSION
from pipelines.journal.calls import Answer, Journal, as_stored
from pipelines.journal.limits import HandBack
from pipelines.llm.keys import protect_environment, redact
from pipelines.models import Run
from pipelines.runs.follow_ups import start_follow_up
from pipelines.runs.readings import discard_barred_clauses, record_reading

active: ContextVar["Execution | None"] = ContextVar("crewkeep_execution", default=None)


class Execution:
    def __init__(self, lease: Lease[Run]) -> None:
        self.lease = lease
        self.run = lease.job
        self.user = self.run.user
        self.journal = Journal(lease)
        # The tasks of every crew started so far. A driver may start several crews in one run.
        self.task_names: list[str] = []
        self._recorded: set[str] = set()

    def record(self, kind: str, name: str, request: Any, produce: Callable[[], Any]) -> Any:
        """What `produce` returned for this request on an earlier attempt, or else returns now, as plain JSON."""
        return deepcopy(self.journal.call(kind, name, request, lambda: Answer(produce())).result)

    def note(self, event: str, detail: str = "") -> None:
        """Record an event, from any of the run's threads."""

        def write() -> None:
            with self.journal.writing():
                self.run.note(event, redact(detail))

        self.journal.scope.at_home(write)

    def record_sources(self, sources: set[str]) -> None:
        """Link the run to what has just been read for it, before any of that is used.

        Forgetting deletes, then counts itself on each working run, then looks for new links. So either it finds this
        link, or the count has changed and the run reads again.
        """
        if not (new := sources - self._recorded):
            return
        # On the caller's thread, which may be inside a transaction that the worker's would have to wait for.
        with self.lease.guard():
            if not self.run.row().filter(forgettings=self.run.forgettings).exists():
                raise self.journal.scope.stop(HandBack())
            record_reading(self.run, new)
            transaction.on_commit(lambda: self._recorded.update(new))

    @contextmanager
    def finishing(self, output: str, *, data: Any = None) -> Iterator[None]:
        """The run's last transaction. What the block writes commits with the run's success, or not at all."""
        with self.journal.writing():
            yield
            self.lease.finish(output=redact(output), data=as_stored(data))
            start_follow_up(self.run)


def current() -> Execution:
    """The execution that this tool, callback or thread of CrewAI's works for."""
    if (execution := active.get()) is None:
        raise CrewkeepError(
            "This works only inside a Crewkeep run, which knows the user. Start it with `crewkeep run`."
        )
    return execution


@contextmanager
def executing(lease: Lease[Run]) -> Iterator[Execution]:
    protect_environment()
    run = lease.job
    if lease.attempt > 1:
        with lease.guard():
            discard_barred_clauses(run)
    execution = Execution(lease)
    if run.version != VERSION:
        change = f"The run was submitted to Crewkeep {run.version} and goes on with {VERSION}."
        with execution.journal.writing(version=VERSION):
            run.note("version_changed", change)
    token = active.set(execution)
    try:
        with provenance.recording(provenance.Recorder(run.pk, execution.record_sources)):
            yield execution
    finally:
        active.reset(token)
