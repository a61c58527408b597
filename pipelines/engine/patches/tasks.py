"""Stores each finished task as a checkpoint, and skips it on later attempts."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from crewai import Task, TaskOutput
from crewai.agents.agent_executor import AgentExecutor
from crewai.tasks.conditional_task import ConditionalTask
from django.utils import timezone

from memory.errors import InvalidInput
from pipelines.engine.definition import describe_agent, describe_code, describe_task
from pipelines.engine.flows.values import data_of
from pipelines.engine.patches.tool_calls import refill_tool_cache
from pipelines.engine.patching import Original, around
from pipelines.engine.program import current_program
from pipelines.engine.services.checkpoints import save_task
from pipelines.engine.stored_forms import load_object
from pipelines.execution import current
from pipelines.journal.calls import as_stored
from pipelines.journal.scopes import digest
from pipelines.models import Call, Checkpoint

# What CrewAI passes off as a successful task's output.
NO_ANSWER = "Agent completed execution but produced no final output."


@dataclass(frozen=True)
class PlannedTask:
    """One of the tasks that a crew lists. CrewAI adds others, to plan or to delegate."""

    name: str
    # 0 for a task that gets no checkpoint.
    position: int = 0
    stored: Checkpoint | None = None


plan: ContextVar[dict[Task, PlannedTask]] = ContextVar("crewkeep_plan")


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
    planned = plan.get({}).get(task)
    if planned is None:
        return original(task, agent, context, tools)
    name, stored, worker = planned.name, planned.stored, agent or task.agent
    key = digest(as_stored([describe_task(task), describe_agent(worker), context])) if planned.position else ""
    with current().journal.scope.enter(name if planned.position else "", task=name) as scope, scope.busy():
        if stored and stored.key in (key, "") and restore(task, stored):
            refill_tool_cache(worker, name)
            return task.output  # type: ignore[return-value]
        started_at = timezone.now()
        try:
            output = original(task, worker, context, tools)
        except Exception:
            if not scope.interrupted:
                current_program.get().failed[name] = "task"
            raise
        scope.refuse_if_interrupted()
        if planned.position:
            fields = as_stored({"agent": output.agent.strip(), "output": output.raw, "data": data_of(output)})
            checkpoint = Checkpoint(task=name, position=planned.position, key=key, started_at=started_at, **fields)
            scope.on_worker(save_task, checkpoint)
        return output


@around(ConditionalTask, "should_execute")
def decide_once(original: Original, task: ConditionalTask, context: TaskOutput) -> bool:
    """A condition may read the clock or a database, and a resumed run must take the branch that it took before."""
    request = {"task": task.description, "condition": describe_code(task.condition), "after": context.raw}
    return current().record(Call.Kind.VALUE, "condition", request, lambda: bool(original(task, context)))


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
