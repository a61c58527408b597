"""Stores a run's calls, replays them, and reports them to the run's stream.

`pipelines.runs.streams` reads that stream. Its text comes in parts: a crew's part is one model call, under that call's
label, and an answer is one part. Whatever changes the stream is called in a transaction that has locked the run's row.
"""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from time import monotonic
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from more_itertools import chunked
from pydantic_core import to_json

from memory.database import BATCH_SIZE
from memory.jobs.lease import Lease, LeaseLost
from pipelines.journal.scopes import Scope, current_scope, digest, reason_not_to_call
from pipelines.llm.keys import redact_json
from pipelines.models import Call, CrewUsage, Run, Update
from pipelines.models.journal import JOURNAL_FORMAT

TEXT_UPDATES = (Update.Kind.TEXT, Update.Kind.SENTENCE)


# A write proves the lease. A call that follows it this closely need not ask the database again.
FRESH_SECONDS = 0.05


@dataclass(frozen=True)
class CallResult:
    result: Any
    outcome: str = Call.Outcome.OK
    prompt_tokens: int = 0
    completion_tokens: int = 0


class Journal:
    """One attempt's view of its run's calls.

    A run's own process has a copy of this object, which has the worker do whatever needs the database.
    """

    def __init__(self, lease: Lease[Run]) -> None:
        self.lease = lease
        self.run = lease.job
        self.top = Scope()
        # Stores the files that the run has written. A call whose result is stored never runs again to write them.
        self.keep_files: Callable[[], None] = lambda: None
        self._held_at = float("-inf")
        self._prompts = Prompts()

    @property
    def scope(self) -> Scope:
        return current_scope.get(self.top)

    def call(
        self,
        kind: str,
        name: str,
        request: Any,
        produce: Callable[[], CallResult],
        *,
        known_as: str = "",
        agent: str = "",
    ) -> CallResult:
        """Replay the call's answer, or produce and store it. `known_as` stands for the name in the call's key."""
        scope = self.scope
        prompt = self._prompts.prepare(scope.path, request) if _is_prompt(kind, request) else None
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
        return self._answer(self.scope, call, lambda: CallResult(as_stored(value))).result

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
    def _answers(self) -> dict[tuple[str, int], CallResult]:
        rows = self.run.calls.filter(discarded=False, format=JOURNAL_FORMAT)
        return {
            (key, occurrence): CallResult(result, outcome)
            for key, occurrence, result, outcome in rows.values_list("key", "occurrence", "result", "outcome")
        }

    def _answer(self, scope: Scope, call: Call, produce: Callable[[], CallResult]) -> CallResult:
        with scope.busy(), scope.enter(_label_of(call), is_call=True) as inside:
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

    def _look_up(self, kind: str, key: str, occurrence: int) -> CallResult | None:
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
            _tell_of_tool(self.run, call, state="started")

    def _store(self, call: Call, answer: CallResult) -> None:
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
            _tell_of_call(self.run, call)
            CrewUsage.add(self.run.crew, usage)
        self._answers[call.key, call.occurrence] = answer

    def discard_dead_end(self, task: str) -> None:
        """Discard a failed task's last calls, so that a retry does not replay its way into the same failure.

        Tool calls that worked are always kept.
        """
        calls = self.run.calls.filter(Q(task=task) | Q(task__startswith=f"{task}/"), discarded=False).order_by("id")
        models, tools = calls.filter(kind=Call.Kind.MODEL), calls.filter(kind=Call.Kind.TOOL)
        last_model, last_tool = (rows.values_list("id", flat=True).last() or 0 for rows in (models, tools))
        with self.writing():
            models.filter(id__gt=last_tool).update(discarded=True)
            tools.filter(id__gt=last_model).exclude(outcome=Call.Outcome.OK).update(discarded=True)


def as_stored(value: Any) -> Any:
    """The value as it reads back from the journal."""
    return redact_json(json.loads(to_json(redact_json(value), fallback=str, bytes_mode="base64")))


def whole_requests(calls: Iterable[Call]) -> Iterator[tuple[Call, Any]]:
    """Each of a run's calls, which come in their order, with its request as it was sent."""
    prompts: dict[str, dict[str, Any]] = {}
    for call in calls:
        request = call.request
        if call.kind == Call.Kind.MODEL and isinstance(request, dict):
            if request.get("continues") in prompts:
                request = _whole_request(request, prompts[request["continues"]])
            prompts[call.key] = request
        yield call, request


@dataclass(frozen=True)
class Prompt:
    """A model call's request: as the caller gave it, as it reads back from the journal, and as its row holds it."""

    given: dict[str, Any]
    whole: dict[str, Any]
    short: dict[str, Any]


class Prompts:
    """Shortens each prompt to what it adds to the last one of its conversation, which keeps the journal linear.

    An agent sends its whole conversation with every call. A shortened request is {"continues": KEY, "kept": N,
    "same": [NAME, ...], ...}. It stands for the first N messages of the call with that key, followed by its own, and
    for that call's values of the names in "same". A conversation is known by its scope and its first message.
    """

    def __init__(self) -> None:
        self._last: dict[tuple[str, str], tuple[str, Prompt]] = {}

    def prepare(self, path: str, given: dict[str, Any]) -> Prompt:
        conversation = _conversation_key(path, given)
        if conversation not in self._last:
            whole = as_stored(given)
            return Prompt(given, whole, whole)
        key, last = self._last[conversation]
        kept = _common_length(last.given["messages"], given["messages"])
        same = [name for name, value in given.items() if name != "messages" and last.given.get(name, ...) == value]
        changed = {name: value for name, value in given.items() if name not in same}
        new = as_stored(changed | {"messages": given["messages"][kept:]})
        short = {"continues": key, "kept": kept, "same": same, **new}
        return Prompt(given, _whole_request(short, last.whole), short)

    def keep(self, path: str, key: str, prompt: Prompt) -> None:
        """Call this once the prompt's row is in the journal."""
        # The caller may go on to change its own list.
        given = prompt.given | {"messages": [dict(message) for message in prompt.given["messages"]]}
        self._last[_conversation_key(path, given)] = key, Prompt(given, prompt.whole, prompt.short)


def discard_text(run: Run, parts: Collection[str] | None = None) -> None:
    """Take the text of these parts, or of all, out of the stream, and tell connected clients to drop it."""
    written = {pk: part for pk, part in _parts_by_update(run).items() if parts is None or part in parts}
    if written:
        for batch in chunked(written, BATCH_SIZE):
            Update.objects.filter(pk__in=batch).delete()
        run.tell(Update.Kind.DISCARD, parts=list(dict.fromkeys(written.values())))


def discard_unfinished(run: Run) -> None:
    """When an attempt starts, take back the text of calls that were never stored. It will write that again."""
    replayed = run.calls.filter(kind=Call.Kind.MODEL, discarded=False).only("run", "key", "occurrence")
    discard_text(run, set(_parts_by_update(run).values()) - {_label_of(call) for call in replayed})


def clear_streams(runs: Sequence[Run]) -> None:
    """For forgetting. A client that is still connected is told to drop what it has."""
    Update.objects.filter(run__in=runs).delete()
    Update.objects.bulk_create(Update(run=run, kind=Update.Kind.DISCARD, data={"parts": None}) for run in runs)


def _is_prompt(kind: str, request: Any) -> bool:
    return kind == Call.Kind.MODEL and isinstance(request, dict) and bool(request.get("messages"))


def _conversation_key(path: str, request: dict[str, Any]) -> tuple[str, str]:
    return path, str(request["messages"][0])


def _common_length(first: list[Any], second: list[Any]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((position for position, (one, other) in pairs if one != other), min(len(first), len(second)))


def _whole_request(short: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    own = {name: value for name, value in short.items() if name not in ("continues", "kept", "same")}
    own["messages"] = earlier["messages"][: short["kept"]] + short["messages"]
    return own | {name: earlier[name] for name in short["same"]}


def _tell_of_call(run: Run, call: Call) -> None:
    """Add the call to the stream, without its request or result. Those may hold instructions or unchecked text."""
    if call.kind == Call.Kind.TOOL:
        _tell_of_tool(run, call, state=call.outcome)
    elif call.kind != Call.Kind.VALUE:
        run.tell(Update.Kind.STEP, kind=call.kind, name=call.name, task=call.task, agent=call.agent)


def _tell_of_tool(run: Run, call: Call, *, state: str) -> None:
    run.tell(Update.Kind.TOOL_CALL, call=_label_of(call), name=call.name, task=call.task, agent=call.agent, state=state)


def _parts_by_update(run: Run) -> dict[int, str]:
    rows = run.updates.filter(kind__in=TEXT_UPDATES).order_by("id").values_list("pk", "data")
    return {pk: data["part"] for pk, data in rows.iterator()}


def _label_of(call: Call) -> str:
    """Tells a call from the run's other calls, and is the same on every attempt."""
    return f"{call.key[:16]}.{call.occurrence}"
