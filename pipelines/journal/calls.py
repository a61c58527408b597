"""Stores calls and replays them."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from time import monotonic
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from pydantic_core import to_json

from memory.jobs import Lease, LeaseLost
from pipelines.journal.limits import reason_not_to_call
from pipelines.journal.prompts import Prompts, is_prompt
from pipelines.journal.scopes import Scope, current_scope, digest
from pipelines.journal.updates import tell_of_call, tell_of_tool
from pipelines.llm.keys import redact_json
from pipelines.models import Call, CrewUsage, Run
from pipelines.models.journal import JOURNAL_FORMAT

# A write proves the lease. A call that follows it this closely need not ask the database again.
FRESH_SECONDS = 0.05


@dataclass(frozen=True)
class Answer:
    result: Any
    outcome: str = Call.Outcome.OK
    prompt_tokens: int = 0
    completion_tokens: int = 0


def as_stored(value: Any) -> Any:
    """The value as it reads back from the journal."""
    return redact_json(json.loads(to_json(redact_json(value), fallback=str, bytes_mode="base64")))


class Journal:
    """A run's own process has a twin of the worker's journal, which asks the worker for all that needs the database."""

    def __init__(self, lease: Lease[Run]) -> None:
        self.lease = lease
        self.run = lease.job
        self.top = Scope()
        # Stores the files that the run has written. What wrote them is not done again once its result is stored.
        self.keep_files: Callable[[], None] = lambda: None
        self._held_at = float("-inf")
        self._prompts = Prompts(as_stored)

    @property
    def scope(self) -> Scope:
        return current_scope.get(self.top)

    def call(
        self, kind: str, name: str, request: Any, produce: Callable[[], Answer], *, known_as: str = "", agent: str = ""
    ) -> Answer:
        """Replay the call's answer, or produce and store it. `known_as` stands for the name in the call's key."""
        scope = self.scope
        prompt = self._prompts.prepare(scope.path, request) if is_prompt(kind, request) else None
        request = prompt.whole if prompt else as_stored(request)
        key = digest(scope.path, kind, known_as or name, request)
        call = Call(kind=kind, name=name, key=key, occurrence=scope.number(kind, key))
        call.request = prompt.short if prompt else request
        # The tools that a model asks for are called in the same scope, and credited to the same agent.
        scope.agent = agent.strip() or scope.agent
        answer = self._answer(scope, call, produce)
        if prompt:
            self._prompts.keep(scope.path, key, prompt)
        return answer

    def pin(self, name: str, value: Any) -> Any:
        """The value that this scope first gave under this name, such as the date of the first attempt."""
        call = Call(kind=Call.Kind.VALUE, name=name, key=digest(self.scope.path, name))
        return self._answer(self.scope, call, lambda: Answer(as_stored(value))).result

    def check_before_call(self, kind: str) -> None:
        scope = self.scope
        scope.refuse_if_stopping()
        scope.on_worker(self._check, kind)

    @contextmanager
    def writing(self, **fields: Any) -> Iterator[None]:
        """Like the lease's guard, but the one UPDATE that checks the lease and locks the row also sets fields."""
        with transaction.atomic():
            if not self.run.change(self.lease.held, attempt=self.lease.attempt, **fields):
                raise LeaseLost(self.run.log_name)
            yield
        self._held_at = monotonic()

    @cached_property
    def _answers(self) -> dict[tuple[str, int], Answer]:
        rows = self.run.calls.filter(discarded=False, format=JOURNAL_FORMAT)
        return {
            (key, occurrence): Answer(result, outcome)
            for key, occurrence, result, outcome in rows.values_list("key", "occurrence", "result", "outcome")
        }

    def _answer(self, scope: Scope, call: Call, produce: Callable[[], Answer]) -> Answer:
        with scope.busy(), scope.enter(call.label, is_call=True) as inside:
            inside.refuse_if_stopping()
            if known := inside.on_worker(self._look_up, call.kind, call.key, call.occurrence):
                return known
            if call.kind == Call.Kind.TOOL:
                name, task, agent = as_stored([call.name, scope.task, scope.agent])
                started = Call(key=call.key, occurrence=call.occurrence, name=name, task=task, agent=agent)
                inside.on_worker(self._announce, started)
            call.started_at = timezone.now()
            answer = produce()
            inside.refuse_if_interrupted()
            answer = replace(answer, result=as_stored(answer.result))
            call.name, call.task, call.agent = as_stored([call.name, scope.task, scope.agent])
            inside.on_worker(self._store, call, answer)
        return answer

    def _look_up(self, kind: str, key: str, occurrence: int) -> Answer | None:
        """The stored answer, or else None if the call may be made."""
        known = self._answers.get((key, occurrence))
        if known is None:
            self._check(kind)
        return known

    def _check(self, kind: str) -> None:
        if monotonic() - self._held_at > FRESH_SECONDS:
            self.lease.check()
        if reason := reason_not_to_call(self.run, kind=kind):
            raise reason

    def _announce(self, call: Call) -> None:
        with self.writing():
            tell_of_tool(self.run, call, state="started")

    def _store(self, call: Call, answer: Answer) -> None:
        if call.kind in (Call.Kind.TOOL, Call.Kind.VALUE):
            self.keep_files()
        call.run, call.attempt, call.finished_at = self.run, self.lease.attempt, timezone.now()
        call.result, call.outcome = answer.result, answer.outcome
        call.prompt_tokens, call.completion_tokens = answer.prompt_tokens, answer.completion_tokens
        usage = {
            "model_calls": int(call.kind == Call.Kind.MODEL),
            "tool_calls": int(call.kind == Call.Kind.TOOL),
            "prompt_tokens": call.prompt_tokens,
            "completion_tokens": call.completion_tokens,
        }
        with self.writing(**{name: getattr(self.run, name) + amount for name, amount in usage.items()}):
            call.save(force_insert=True)
            tell_of_call(self.run, call)
            CrewUsage.add(self.run.crew, usage)
        self._answers[call.key, call.occurrence] = answer

    def discard_dead_end(self, task: str) -> None:
        """Let a retry ask afresh for whatever the failed task ended on. Tool calls that worked are always kept."""
        calls = self.run.calls.filter(Q(task=task) | Q(task__startswith=f"{task}/"), discarded=False).order_by("id")
        models, tools = calls.filter(kind=Call.Kind.MODEL), calls.filter(kind=Call.Kind.TOOL)
        last_model, last_tool = (rows.values_list("id", flat=True).last() or 0 for rows in (models, tools))
        with self.writing():
            models.filter(id__gt=last_tool).update(discarded=True)
            tools.filter(id__gt=last_model).exclude(outcome=Call.Outcome.OK).update(discarded=True)
