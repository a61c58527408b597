"""Runs each step of a Flow once.

A step that ends is stored as a checkpoint, with its result and its changes to the state. On a later attempt it returns
that result without running.
"""

import asyncio
import inspect
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from time import monotonic
from typing import Any, TypeVar

from django.utils import timezone
from pydantic import BaseModel

from memory.errors import InvalidInput
from pipelines.engine.flows.state import StateLog, snapshot
from pipelines.engine.flows.structure import code_of, structure_of
from pipelines.engine.flows.values import Unstorable, data_of, dump, load, text_of
from pipelines.engine.program import current_program
from pipelines.engine.services.checkpoints import checkpoints_of_flow, save_step, start_step
from pipelines.engine.stored_forms import load_object
from pipelines.execution import current
from pipelines.journal.calls import as_stored
from pipelines.journal.scopes import Channel, Halt, Scope, digest
from pipelines.models import Approval, Checkpoint
from pipelines.runs.approvals import ApprovalNeeded

T = TypeVar("T")

# How long a step waits for an earlier one to be restored. That one never comes if the Flow has been edited.
PATIENCE_SECONDS = 2
NAP_SECONDS = 0.02
# How long a stopping run waits for its other async steps. One may be waiting for the step that stopped.
GRACE_SECONDS = 30

current_step: ContextVar["Step | None"] = ContextVar("crewkeep_step", default=None)


class Branch(Channel):
    """One step's channel to the worker. Waiting for a person stops only this step, and any other reason stops all."""

    def __init__(self, trunk: Channel) -> None:
        self.trunk = trunk

    def resume(self) -> None:
        # As in `self.state.notes.append(llm.call(...))`, where the state was fetched long before it is changed.
        if step := current_step.get():
            step.uses_state()

    def abort(self) -> Exception:
        return self.trunk.abort()

    def ask(self, request: Callable[[], T]) -> T:
        return self.trunk.ask(request)

    def busy(self) -> AbstractContextManager[None]:
        return self.trunk.busy()

    def stop(self, reason: BaseException) -> Exception:
        return super().stop(reason) if self.reason or isinstance(reason, ApprovalNeeded) else self.trunk.stop(reason)

    @property
    def is_stopping(self) -> bool:
        return super().is_stopping or self.trunk.is_stopping


@dataclass
class Step:
    flow_run: "FlowRun"
    method: str
    scope: Scope
    started_at: datetime = field(default_factory=timezone.now)
    # On its `@human_feedback`, once there is one.
    decision: Approval | None = None

    @property
    def name(self) -> str:
        return self.scope.task

    @property
    def key(self) -> str:
        return digest(self.scope.path)

    def uses_state(self) -> None:
        if self.flow_run.log:
            self.flow_run.log.used_by(self.name)


class FlowRun:
    """One kickoff of one Flow."""

    def __init__(self, flow: Any, scope: Scope) -> None:
        self.flow, self.scope = flow, scope
        self.log: StateLog | None = None
        self.last_result: Any = None
        self.errors: dict[str, Exception] = {}
        # The methods that have ended, in their order.
        self.finished: list[str] = []
        self._turns: Counter[str] = Counter()
        self._active: set[str] = set()
        self._saving = threading.Lock()
        self._stored = {checkpoint.key: checkpoint for checkpoint in scope.on_worker(checkpoints_of_flow, scope.path)}
        self._to_restore = list(self._stored)
        self._restored_at = monotonic()

    async def execute(self, name: str, method: Callable[..., Any], around: Callable[[Any], Awaitable[T]]) -> T:
        """`around` is all that CrewAI does for a step, given the function to call as the step itself."""
        assert self.scope.channel
        self._turns[name] += 1
        label = name if self._turns[name] == 1 else f"{name}-{self._turns[name]}"
        task, branch = f"{self.scope.task}/{label}".removeprefix("/"), Branch(self.scope.channel)
        try:
            with self.scope.enter(label, task=task, channel=branch, is_own_code=True) as scope:
                step = Step(self, name, scope)
                with self._working_on(step):
                    outcome = await around(self._once(step, method))
            self.finished.append(name)
            return outcome
        except (Exception, Halt) as error:
            if branch.reason:
                await self._let_others_finish()
                self.scope.channel.stop(branch.reason)
            await self._let_others_stop()
            self.scope.refuse_if_stopping()
            if isinstance(error, Exception):
                self.errors[name] = error
                current_program.get().failed[task] = "step"
            raise

    def check(self) -> None:
        """CrewAI hides the errors of steps that run beside a race. Only a race's losers may fail."""
        self.scope.refuse_if_stopping()
        races = [each["after"] for each in structure_of(self.flow) if each["name"] in self.finished and not each["all"]]
        for name, error in self.errors.items():
            if not any(name in race and len(race) > 1 for race in races):
                raise error

    @contextmanager
    def _working_on(self, step: Step) -> Iterator[None]:
        token = current_step.set(step)
        self._active.add(step.name)
        try:
            yield
        finally:
            self._active.discard(step.name)
            current_step.reset(token)

    def _once(self, step: Step, method: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
        async def once(*args: Any, **kwargs: Any) -> Any:
            log = self.log or self._begin(step)
            await self._wait_for_turn(step)
            if checkpoint := self._stored.get(step.key):
                return self._ended(step, self._restored_result(checkpoint))
            step.scope.refuse_if_stopping()
            step.scope.on_worker(start_step, step.name)
            log.start(step.name)
            if not inspect.iscoroutinefunction(method):
                result = await asyncio.to_thread(on_thread, log, args, kwargs)
                if not inspect.iscoroutine(result):
                    return result
            else:
                result = method(*args, **kwargs)
            try:
                return self._save(step, log, await result)
            except asyncio.CancelledError:
                log.abandon(step.name)
                raise

        def on_thread(log: StateLog, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            # Saved from here, because a cancel cannot stop a thread.
            with step.scope.busy():
                result = method(*args, **kwargs)
                return result if inspect.iscoroutine(result) else self._save(step, log, result)

        return once

    def _restored_result(self, checkpoint: Checkpoint) -> Any:
        """A step that returned a part of the state returns that again, so that changes to it reach the state."""
        assert checkpoint.step
        assert self.log
        parts = {} if checkpoint.edited else self.log.parts()
        return parts[checkpoint.step["is"]] if checkpoint.step["is"] in parts else _result_of(checkpoint)

    def _begin(self, step: Step) -> StateLog:
        """Restore the state when the first step starts. Before that, CrewAI has not yet put the inputs into it."""
        with self._refusing_unstorable(step), self.scope.entered():
            self.log = StateLog(self.flow)
            # Its id is random, and other defaults may be.
            first = current().journal.pin("state", snapshot(self.flow))
            self.log.restore(first, [change for each in self._stored.values() for change in _changes_of(each)])
        self._restored_at = monotonic()
        return self.log

    async def _wait_for_turn(self, step: Step) -> None:
        """Stored steps return in their old order, and before any other starts. So the same step wins each race."""
        try:
            while self._to_restore and self._to_restore[0] != step.key:
                if monotonic() - self._restored_at > PATIENCE_SECONDS:
                    del self._to_restore[0]
                await asyncio.sleep(NAP_SECONDS)
        finally:
            if step.key in self._to_restore:
                self._to_restore.remove(step.key)
                self._restored_at = monotonic()

    async def _let_others_finish(self) -> None:
        """A pause ends the process, and a step that it cut short would run again."""
        assert self.scope.channel
        quiet = 0
        # Twice in a row, because for a moment between a step and its listeners none is at work.
        while quiet < 2 and not self.scope.channel.is_stopping:
            await asyncio.sleep(NAP_SECONDS)
            quiet = 0 if self._active else quiet + 1

    async def _let_others_stop(self) -> None:
        """Each ends, or stops at its next call. CrewAI would cancel an async one before its checkpoint."""
        assert self.scope.channel
        end = monotonic() + GRACE_SECONDS
        while self.scope.channel.is_stopping and self._active and monotonic() < end:
            await asyncio.sleep(NAP_SECONDS)

    def _save(self, step: Step, log: StateLog, result: Any) -> Any:
        step.scope.refuse_if_interrupted()
        # Each checkpoint builds on the one before.
        with self._saving, self._refusing_unstorable(step):
            stored = {"flow": self.scope.path, "result": dump(result, "the result")}
            stored["is"] = next((name for name, part in log.parts().items() if part is result), None)
            stored["changes"] = log.finish(step.name)
            fields = as_stored({"task": step.name, "output": text_of(result), "data": data_of(result), "step": stored})
            step.scope.on_worker(save_step, Checkpoint(key=step.key, started_at=step.started_at, **fields))
        return self._ended(step, result)

    def _ended(self, step: Step, result: Any) -> Any:
        failed = current_program.get().failed
        # The step has dealt with those of its crews that failed.
        for name in [name for name in failed if name.startswith(f"{step.name}/")]:
            del failed[name]
        if result is not None and not self.flow._definition.methods[step.method].router:
            self.last_result = result
        return result

    @contextmanager
    def _refusing_unstorable(self, step: Step) -> Iterator[None]:
        try:
            yield
        except Unstorable as error:
            code = code_of(self.flow, step.method)
            where = f"{code.co_filename}, line {code.co_firstlineno}" if code else current_program.get().source
            advice = "Keep only data there, such as text, numbers, lists, dictionaries and pydantic models."
            raise step.scope.stop(InvalidInput(f"At the step {step.name} [{where}], {error}. {advice}")) from None


def _result_of(checkpoint: Checkpoint) -> Any:
    """What the step returned, with the edit that a fork may have made to its output."""
    assert checkpoint.step
    result = load(checkpoint.step["result"])
    if not checkpoint.edited:
        return result
    if hasattr(result, "raw"):
        typed = result.pydantic and _edited_object(checkpoint, type(result.pydantic))
        plain = {"json_dict": checkpoint.data} if getattr(result, "json_dict", None) else {}
        return result.model_copy(update={"raw": checkpoint.output, "pydantic": typed, **plain})
    if isinstance(result, BaseModel):
        return _edited_object(checkpoint, type(result))
    return checkpoint.output if isinstance(result, str) else checkpoint.data


def _edited_object(checkpoint: Checkpoint, kind: type) -> BaseModel:
    edited = load_object(checkpoint.data, kind)
    if edited is None:
        raise InvalidInput(f"The edited output of the step {checkpoint.task} is not a valid {kind.__name__}.")
    return edited


def _changes_of(checkpoint: Checkpoint) -> list[Any]:
    """A fork's edit of a step's output also reaches the copies of it that the step put into the state."""
    assert checkpoint.step
    if not checkpoint.edited:
        return checkpoint.step["changes"]
    old, new = load(checkpoint.step["result"]), _result_of(checkpoint)
    parts = [(getattr(old, name, None), getattr(new, name, None)) for name in ("raw", "pydantic", "json_dict")]
    pairs = [(dump(before, "result"), dump(after, "result")) for before, after in [(old, new), *parts] if before]
    return [
        [*change[:-1], _with_edits(change[-1], pairs)] if len(change) > 2 else change
        for change in checkpoint.step["changes"]
    ]


def _with_edits(value: Any, pairs: list[tuple[Any, Any]]) -> Any:
    for before, after in pairs:
        if value == before and type(value) is type(before):
            return after
    if isinstance(value, dict):
        return {key: _with_edits(item, pairs) for key, item in value.items()}
    return [_with_edits(item, pairs) for item in value] if isinstance(value, list) else value
