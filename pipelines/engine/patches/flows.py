"""Puts a project's Flows under the journal: their steps, their questions and their `@persist`.

CrewAI's agents and memory are Flows too, and are left alone.
"""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from crewai.flow.async_feedback import ConsoleProvider, HumanFeedbackPending
from crewai.flow.human_feedback import _resolve_llm_instance
from crewai.flow.persistence.sqlite import SQLiteFlowPersistence
from crewai.flow.runtime import Flow
from pydantic.fields import FieldInfo

from pipelines.engine.flows.steps import FlowRun, current_step
from pipelines.engine.flows.structure import structure_of
from pipelines.engine.flows.values import data_of, text_of
from pipelines.engine.memory import run_memory_like
from pipelines.engine.patching import Original, around
from pipelines.engine.program import current_program
from pipelines.engine.projects.workspace import working_folder
from pipelines.engine.questions import decision_on, outcome_of
from pipelines.engine.services import checkpoints
from pipelines.engine.services.checkpoints import record_definition
from pipelines.execution import current
from pipelines.journal.calls import as_stored
from pipelines.journal.scopes import digest
from pipelines.models import Approval, Call

flow_run: ContextVar[FlowRun | None] = ContextVar("crewkeep_flow_run", default=None)


@dataclass
class FlowResult:
    """The result of a Flow whose last step returns nothing: its last output as text, and its state as data."""

    raw: str
    json_dict: Any


@around(Flow, "kickoff_async")
async def kick_off_flow(original: Original, flow: Any, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
    program = current_program.get()
    if getattr(flow, "_skip_auto_memory", False) or (flow.stream and not program.is_inspection):
        return await original(flow, inputs, *args, **kwargs)
    is_first, scope = program.claim_first(flow, inputs), current().journal.scope
    flow.tracing, flow.checkpoint, flow.memory = False, None, run_memory_like(flow.memory)
    if scope.in_call:
        # It is part of a tool's call, and replays with that.
        return await original(flow, inputs, *args, **kwargs)
    inputs = program.inputs_for(inputs, is_first=is_first, known=names_known_to(flow)) or None
    if is_first:
        steps = structure_of(flow)
        scope.on_worker(record_definition, digest(steps), steps=steps)
    name = "flow" if is_first else scope.next_key("flow", flow._definition.name, inputs, chosen_state(flow))[:16]
    with program.kickoff(name) as inside:
        run = FlowRun(flow, inside)
        token = flow_run.set(run)
        try:
            result = await original(flow, inputs, *args, **kwargs)
        except (SystemExit, asyncio.CancelledError):
            # A step may end the whole program with exit().
            program.result = program.result or last_result_of(run)
            raise
        finally:
            flow_run.reset(token)
        run.check()
    program.finished(last_result_of(run) if result is None else result)
    return result


def last_result_of(run: FlowRun) -> FlowResult:
    return FlowResult(text_of(run.last_result), data_of(run.flow._state))


def names_known_to(flow: Any) -> set[str] | None:
    """A typed state drops any other input without a word."""
    state = flow._state
    if isinstance(state, dict) or state.model_config.get("extra") == "allow":
        return None
    fields = type(state).model_fields
    return {*fields, *(field.alias for field in fields.values() if field.alias), "crewai_trigger_payload"}


def chosen_state(flow: Any) -> dict[str, Any]:
    """What tells two kickoffs of one Flow apart, besides their inputs."""
    state = flow._state
    fields = {} if isinstance(state, dict) else type(state).model_fields
    # Random defaults differ on every attempt.
    random = {name for name, field in fields.items() if is_random(field)}
    return as_stored({name: value for name, value in dict(state).items() if name not in {"id", *random}})


def is_random(field: FieldInfo) -> bool:
    return field.default_factory not in (None, list, dict, set)


@around(Flow, "_execute_method")
async def execute_step(original: Original, flow: Any, name: str, method: Any, *args: Any, **kwargs: Any) -> Any:
    run = flow_run.get()
    if run is None or run.flow is not flow:
        return await original(flow, name, method, *args, **kwargs)
    return await run.execute(str(name), method, lambda once: original(flow, name, once, *args, **kwargs))


@around(Flow, "_execute_racing_listeners")
async def run_race(original: Original, flow: Any, racers: Any, others: Any, *args: Any, **kwargs: Any) -> None:
    """Runs the steps that race for an `or_` listener, and cancels the losers once the winner's branch has ended.

    CrewAI cancels the rest when any branch ends. A loser's branch ends at once, and would cancel the winner's.
    """
    run = flow_run.get()
    if run is None or run.flow is not flow:
        return await original(flow, racers, others, *args, **kwargs)
    before = len(run.finished)
    tasks = {
        name: asyncio.create_task(flow._execute_single_listener(name, *args, **kwargs)) for name in (*racers, *others)
    }
    while not all(tasks[name].done() for name in racers):
        unfinished = [tasks[name] for name in racers if not tasks[name].done()]
        winner = next((name for name in run.finished[before:] if name in racers), None)
        if winner and tasks[winner].done():
            for task in unfinished:
                task.cancel()
            break
        await asyncio.wait(unfinished, return_when=asyncio.FIRST_COMPLETED)
    # The run keeps each step's error, and judges them at its end.
    await asyncio.gather(*tasks.values(), return_exceptions=True)
    return None


def note_use(flow: Any) -> None:
    step = current_step.get()
    if step and step.flow_run.flow is flow:
        step.uses_state()


@around(Flow, "__setattr__")
def watch_attribute(original: Original, flow: Any, name: str, value: Any) -> None:
    note_use(flow)
    original(flow, name, value)


def watch_state(flow: Any) -> Any:
    note_use(flow)
    return flow._state


Flow.state = property(watch_state)  # type: ignore[assignment, method-assign]


@dataclass
class Reviewer:
    """CrewAI's HumanFeedbackProvider. A provider of the project's own is asked first, once."""

    own: Any

    def request_feedback(self, context: Any, flow: Any) -> str:
        if self.own and not isinstance(self.own, ConsoleProvider):
            answer = current().record(
                Call.Kind.VALUE, "feedback", context.message, partial(self._ask_own, context, flow)
            )
            if answer is not None:
                return answer
        draft = "\n\n".join(filter(None, [context.message, text_of(context.method_output)]))
        # Without outcomes the Flow goes on whatever is said, so nobody is offered to reject.
        kind = Approval.Kind.DRAFT if context.emit else Approval.Kind.QUESTION
        decision = decision_on(draft, kind=kind, outcomes=context.emit or ())
        if step := current_step.get():
            step.decision = decision
        return decision.comment

    def _ask_own(self, context: Any, flow: Any) -> str | None:
        try:
            answer = self.own.request_feedback(context, flow)
            return str(asyncio.run(answer) if asyncio.iscoroutine(answer) else answer)
        except HumanFeedbackPending:
            # It has told somebody, who answers in Crewkeep.
            return None


@around(Flow, "_resolve_feedback_provider")
def review_in_crewkeep(original: Original, flow: Any, definition: Any) -> Reviewer:
    return Reviewer(original(flow, definition))


@around(Flow, "_finalize_human_feedback")
async def follow_the_decision(original: Original, flow: Any, **details: Any) -> Any:
    """CrewAI has a model guess from the comment alone, and takes the default outcome when there is none."""
    step = current_step.get()
    if not (step and step.decision and details["emit"]):
        return await original(flow, **details)

    def ask_model(feedback: str, outcomes: list[str]) -> str:
        return flow._collapse_to_outcome(
            feedback=feedback, outcomes=outcomes, llm=_resolve_llm_instance(details["llm"])
        )

    outcome = await asyncio.to_thread(outcome_of, step.decision, list(details["emit"]), ask_model)
    result = await original(flow, **details | {"raw_feedback": "", "default_outcome": outcome})
    result.feedback = details["raw_feedback"]
    return result


@around(Flow, "ask")
def ask_a_person(original: Original, flow: Any, message: str, *args: Any, **kwargs: Any) -> str | None:
    if not isinstance(flow._resolve_input_provider(), ConsoleProvider):
        return current().record(Call.Kind.VALUE, "answer", message, partial(original, flow, message, *args, **kwargs))
    answer = decision_on(message, kind=Approval.Kind.QUESTION)
    return answer.comment if answer.decision == Approval.Decision.APPROVED else None


@around(SQLiteFlowPersistence, "save_state")
def save_state(original: Original, store: Any, flow_uuid: str, method_name: str, state_data: Any) -> None:
    if not is_in_scratch(store):
        return original(store, flow_uuid, method_name, state_data)
    state = as_stored(store._to_state_dict(state_data))
    return current().journal.scope.on_worker(checkpoints.save_state, str(flow_uuid), state)


@around(SQLiteFlowPersistence, "load_state")
def load_state(original: Original, store: Any, flow_uuid: str) -> Any:
    """Journalled, because a resumed run must start from what it first found, and not from what it has saved since."""
    execution = current()

    def load() -> Any:
        if is_in_scratch(store):
            return execution.journal.scope.on_worker(checkpoints.load_state, str(flow_uuid))
        return original(store, flow_uuid)

    return execution.record(Call.Kind.VALUE, "persisted state", str(flow_uuid), load)


def is_in_scratch(store: Any) -> bool:
    """A database there would end with the run. One at a path of the project's choice is its own business."""
    return Path(store.db_path).resolve().is_relative_to(working_folder.get().parent)
