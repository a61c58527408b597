"""Stores each finished task as a checkpoint, and skips it on later attempts."""

import uuid
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from crewai import Crew, Task, TaskOutput
from crewai.agents.agent_executor import AgentExecutor
from crewai.tasks.conditional_task import ConditionalTask
from django.utils import timezone

from memory.chats.entries import Entry
from memory.chats.log import log_messages
from memory.errors import InvalidInput
from memory.models import Message
from pipelines.engine.definition import describe_agent, describe_code, describe_task
from pipelines.engine.patches.tool_calls import refill_tool_cache
from pipelines.engine.patching import Original, around
from pipelines.engine.stored_forms import dump_object, load_object
from pipelines.execution import Execution, active, current
from pipelines.journal.calls import as_stored
from pipelines.journal.scopes import digest
from pipelines.models import Call, Checkpoint

# What CrewAI passes off as a successful task's output.
NO_ANSWER = "Agent completed execution but produced no final output."


@dataclass
class Step:
    """One of the tasks that the crew lists. Those that CrewAI adds, to plan or to delegate, get no checkpoint."""

    name: str
    position: int
    stored: Checkpoint | None
    failed: bool = False


steps: ContextVar[dict[Task, Step]] = ContextVar("crewkeep_steps")


@around(Crew, "kickoff")
def refuse_kickoff_on_import(original: Original, crew: Crew, *args: Any, **kwargs: Any) -> Any:
    if active.get() is None:
        raise InvalidInput("it starts a crew while it is loaded. Move that under `if __name__ == '__main__':`.")
    return original(crew, *args, **kwargs)


@around(AgentExecutor, "kickoff")
def insist_on_an_answer(original: Original, executor: AgentExecutor, *args: Any, **kwargs: Any) -> Any:
    """After summarising a prompt that was refused as too long, an agent with no tools forgets to send it."""
    for _ in range(2):
        result = original(executor, *args, **kwargs)
        if getattr(executor.state.current_answer, "output", None) != NO_ANSWER:
            return result
        executor._prepare_feedback_iteration()
        executor._is_feedback_iteration = False
    raise RuntimeError("The agent gave no answer. Its prompt may be too long for the model.")


@around(Task, "_execute_core")
def execute_once(original: Original, task: Task, agent: Any, context: str | None, tools: Any) -> TaskOutput:
    if (step := steps.get({}).get(task)) is None:
        return original(task, agent, context, tools)
    execution, agent = current(), agent or task.agent
    key = digest(as_stored([describe_task(task), describe_agent(agent), context]))
    with execution.journal.scope.enter(step.name, task=step.name) as scope, scope.busy():
        if step.stored and step.stored.key in (key, "") and restore(task, step.stored):
            refill_tool_cache(agent, step.name)
            return task.output  # type: ignore[return-value]
        started_at = timezone.now()
        try:
            output = original(task, agent, context, tools)
        except Exception:
            step.failed = not scope.interrupted
            raise
        scope.refuse_if_interrupted()
        scope.at_home(lambda: save(execution, step, key, output, started_at))
        return output


@around(ConditionalTask, "should_execute")
def decide_once(original: Original, task: ConditionalTask, context: TaskOutput) -> bool:
    """A condition may read the clock or a database, and a resumed run must take the branch that it took before."""
    request = {"task": task.description, "condition": describe_code(task.condition), "after": context.raw}
    return current().record(Call.Kind.VALUE, "condition", request, lambda: bool(original(task, context)))


def structured(output: Any) -> Any:
    """The JSON form of a task's or a crew's typed output."""
    return dump_object(output.pydantic) if output.pydantic else output.json_dict


def save(execution: Execution, step: Step, key: str, output: TaskOutput, started_at: datetime) -> None:
    fields = as_stored({"agent": output.agent.strip(), "output": output.raw, "data": structured(output)})
    checkpoint = Checkpoint(run=execution.run, task=step.name, position=step.position, key=key, **fields)
    checkpoint.started_at = started_at
    with execution.journal.writing():
        log_trace(checkpoint)
        if step.stored:
            step.stored.delete()
        checkpoint.save()


def log_trace(checkpoint: Checkpoint) -> None:
    run = checkpoint.run
    if run.conversation and checkpoint.output.strip():
        entry = Entry(
            role=Message.Role.ASSISTANT,
            name=checkpoint.agent[:200],
            content=checkpoint.output,
            run_id=run.pk,
            is_trace=True,
            event_id=uuid.uuid5(run.pk, checkpoint.task + checkpoint.key),
        )
        log_messages(conversation=run.conversation, entries=[entry])


def restore(task: Task, checkpoint: Checkpoint) -> bool:
    """Give the task its stored output, with its type. False if that output no longer fits the type."""
    expected = task.output_pydantic or task.output_json
    typed = load_object(checkpoint.data, expected)
    if expected and checkpoint.data is not None and typed is None:
        if checkpoint.edited:
            raise InvalidInput(f"The edited output of the task {checkpoint.task} is not a valid {expected.__name__}.")
        return False
    task.output = TaskOutput(
        name=task.name or task.description,
        description=task.description,
        expected_output=task.expected_output,
        raw=checkpoint.output,
        pydantic=typed if task.output_pydantic else None,
        json_dict=checkpoint.data if task.output_json else None,
        agent=checkpoint.agent,
        output_format=task._get_output_format(),
    )
    if task.output_file and not checkpoint.key:
        task._save_file(task._output_content(task.output))
    return True
