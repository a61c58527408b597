"""One attempt at a run, as the code inside it sees it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import Any

from django.db import transaction
from django.utils import timezone

from memory import provenance
from memory.errors import CrewkeepError
from memory.jobs.job import Status
from memory.jobs.lease import Lease
from memory.version import VERSION
from pipelines.journal.calls import CallResult, Journal, as_stored, discard_unfinished
from pipelines.journal.scopes import HandBack, digest
from pipelines.llm.keys import protect_environment, redact
from pipelines.models import Run, Update
from pipelines.runs.readings import discard_barred_clauses, record_reading
from pipelines.runs.submission import start_follow_up

# The events that a run's stream shows as steps, with their kind there.
STEPS = {"step_started": "flow", "model_retry": "retry"}

active: ContextVar["Execution | None"] = ContextVar("crewkeep_execution", default=None)


class OutsideRun(CrewkeepError):
    pass


class Execution:
    def __init__(self, lease: Lease[Run]) -> None:
        self.lease = lease
        self.run = lease.job
        self.user = self.run.user
        self.journal = Journal(lease)
        self._recorded: set[str] = set()

    @property
    def idempotency_key(self) -> str:
        """Inside a tool call or a Flow's step, a key that is its alone, and is the same on every attempt."""
        return digest(self.run.pk, self.journal.scope.path)

    def record(self, kind: str, name: str, request: Any, produce: Callable[[], Any]) -> Any:
        """What `produce` returned for this request on an earlier attempt, or else returns now, as plain JSON."""
        return deepcopy(self.journal.call(kind, name, request, lambda: CallResult(produce())).result)

    def note(self, event: str, detail: str = "") -> None:
        """Record an event, from any of the run's threads."""
        self.journal.scope.on_worker(self._note, event, redact(detail))

    def _note(self, event: str, detail: str) -> None:
        with self.journal.writing():
            self.run.note(event, detail)
            if kind := STEPS.get(event):
                scope, name = self.journal.scope, detail if kind == "flow" else ""
                self.run.tell(
                    Update.Kind.STEP,
                    **as_stored({"kind": kind, "name": name, "task": scope.task, "agent": scope.agent}),
                )

    def record_sources(self, sources: set[str]) -> None:
        """Link the run to what has just been read for it, before any of that is used.

        Forgetting first deletes, then raises `forgettings` on each working run, and then looks for new links. So either
        it finds this link, or the count has changed here, and the run is handed back to read again.
        """
        new = sources - self._recorded
        if not new:
            return
        # On the caller's thread, which may be inside a transaction that the worker's would have to wait for.
        with self.lease.guard():
            if not self.run.row().filter(forgettings=self.run.forgettings).exists():
                raise self.journal.scope.stop(HandBack())
            record_reading(self.run, new)
            transaction.on_commit(lambda: self._recorded.update(new))

    @contextmanager
    def active(self) -> Iterator[None]:
        """Makes this the execution that `current()` gives, and that readings are recorded for."""
        token = active.set(self)
        try:
            with provenance.recording(provenance.Recorder(self.run.pk, self.record_sources)):
                yield
        finally:
            active.reset(token)

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For the worker's own preparations, which do not count towards the deadline."""
        started, deadline, self.run.deadline = timezone.now(), self.run.deadline, None
        yield
        self.run.deadline = deadline and deadline + (timezone.now() - started)

    @contextmanager
    def finishing(self, output: str, *, data: Any = None) -> Iterator[None]:
        """The run's last transaction. What the block writes commits with the run's success, or not at all."""
        with self.journal.writing():
            yield
            self.lease.finish(output=redact(output), data=as_stored(data))
            start_follow_up(self.run)


def current() -> Execution:
    """The execution that this tool, callback or thread of CrewAI's works for."""
    execution = active.get()
    if execution is None:
        raise OutsideRun("This works only inside a Crewkeep run, which knows the user. Start it with `crewkeep run`.")
    return execution


@contextmanager
def executing(lease: Lease[Run]) -> Iterator[Execution]:
    protect_environment()
    run = lease.job
    if lease.attempt > 1:
        with lease.guard():
            discard_barred_clauses(run)
            discard_unfinished(run)
    execution = Execution(lease)
    change = f"The run was submitted to Crewkeep {run.version} and goes on with {VERSION}."
    is_changed = run.version != VERSION
    deadline = timezone.now() + run.time_limit - run.time_used if run.time_limit else None
    with execution.journal.writing(version=VERSION, deadline=deadline):
        if is_changed:
            run.note("version_changed", change)
    try:
        with execution.active():
            yield execution
    finally:
        if run.status == Status.RUNNING and run.deadline and run.time_limit:
            run.change(lease.held, time_used=run.time_limit - (run.deadline - timezone.now()))
