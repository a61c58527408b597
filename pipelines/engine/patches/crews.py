"""Takes charge of each crew and lone agent as it is kicked off, whoever does that.

The first crew of a run gets a checkpoint for each task. In any other, the calls replay.
"""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

from crewai import Agent, Crew, Task
from crewai.utilities import llm_utils
from crewai.utilities.string_utils import sanitize_tool_name

from pipelines.engine.default_model import MissingModel
from pipelines.engine.definition import (
    agents_of,
    definition_hash,
    models_of,
    placeholders,
    substitutions,
    task_names,
    tools_of,
)
from pipelines.engine.memory import attach_to_agent, attach_to_crew
from pipelines.engine.patches.tasks import PlannedTask, plan
from pipelines.engine.patching import Original, around
from pipelines.engine.program import Program, current_program
from pipelines.engine.services.checkpoints import checkpoints_of_tasks, record_definition, record_parts
from pipelines.execution import current
from pipelines.llm.keys import protect
from pipelines.llm.retries import ModelUnavailable
from pipelines.models import Run
from pipelines.runs.crews import missing_inputs_error


@around(Crew, "kickoff")
def kick_off_crew(original: Original, crew: Crew, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
    program = current_program.get()
    if crew.stream and not program.is_inspection:
        # CrewAI then calls `kickoff` again on another thread, without the stream, and that call is taken over.
        return original(crew, inputs, *args, **kwargs)
    is_first = program.claim_first(crew, inputs)
    callbacks = crew.before_kickoff_callbacks
    known = set(placeholders(crew)) if program.is_script and not callbacks else None
    inputs = program.inputs_for(inputs, is_first=is_first, known=known) or inputs
    is_first &= threading.current_thread() is program.thread
    if is_first:
        crew.before_kickoff_callbacks = [*callbacks, partial(settle_inputs, program, crew, dict(inputs or {}))]
    with program.kickoff() as scope:
        make_unattended(crew)
        check_models(models_of(crew))
        token = plan.set(plan_first_crew(crew) if is_first else plan_other_crew(crew, scope.task))
        try:
            result = original(crew, inputs, *args, **kwargs)
        except SystemExit as stop:
            raise RuntimeError(
                f"A tool or a callback called exit({stop.code!r}) before the crew had finished."
            ) from stop
        finally:
            plan.reset(token)
            crew.before_kickoff_callbacks = callbacks
    # An after_kickoff callback may return anything, or forget to.
    program.finished(result if hasattr(result, "raw") else next(t.output for t in reversed(crew.tasks) if t.output))
    return result


@around(Agent, "kickoff")
def kick_off_agent(original: Original, agent: Agent, *args: Any, **kwargs: Any) -> Any:
    program = current_program.get()
    if not program.is_inspection and not current().journal.scope.is_own_code:
        # CrewAI's own helpers, such as a guardrail in words.
        return original(agent, *args, **kwargs)
    if program.claim_first(agent, None):
        program.inputs_for(None, is_first=True, known=set())
    if is_in_event_loop():
        return agent.kickoff_async(*args, **kwargs)
    with program.kickoff() as scope:
        silence(agent)
        check_models([agent.llm])
        tools = [sanitize_tool_name(tool.name) for tool in agent.tools or []]
        scope.on_worker(record_parts, tools=tools, notes=substitutions([agent.llm]))
        program.has_memory |= attach_to_agent(agent)
        result = original(agent, *args, **kwargs)
    program.finished(result)
    return result


@around(Agent, "kickoff_async")
@around(Crew, "akickoff")
async def kick_off_on_a_thread(original: Original, runnable: Agent | Crew, *args: Any, **kwargs: Any) -> Any:
    """CrewAI has a second, asynchronous copy of its whole path. This way, the journal need know only one."""
    if getattr(runnable, "stream", False):
        return await original(runnable, *args, **kwargs)
    thread = ThreadPoolExecutor(max_workers=1)
    try:
        return await asyncio.wrap_future(thread.submit(copy_context().run, runnable.kickoff, *args, **kwargs))
    finally:
        thread.shutdown(wait=False)


@around(Crew, "kickoff_for_each")
def kick_off_each(original: Original, crew: Crew, *args: Any, **kwargs: Any) -> Any:
    results = original(crew, *args, **kwargs)
    current_program.get().finished(results)
    return results


@around(Crew, "kickoff_for_each_async")
@around(Crew, "akickoff_for_each")
async def kick_off_all_at_once(original: Original, crew: Crew, *args: Any, **kwargs: Any) -> Any:
    results = await original(crew, *args, **kwargs)
    current_program.get().finished(results)
    return results


def is_in_event_loop() -> bool:
    return asyncio._get_running_loop() is not None


def make_unattended(crew: Crew) -> None:
    """Turn off what prints, or writes a run's data elsewhere. CrewAI's checkpoints hold API keys."""
    crew.verbose = crew._logger.verbose = crew.tracing = False
    crew.checkpoint = crew.output_log_file = None
    for agent in agents_of(crew):
        silence(agent)
    if crew.manager_llm:
        crew.manager_llm = llm_utils.create_llm(crew.manager_llm)
    if crew.planning:
        crew.planning_llm = llm_utils.create_llm(crew.planning_llm)


def silence(agent: Any) -> None:
    agent.verbose = agent._logger.verbose = False
    agent.checkpoint = None


def check_models(models: list[Any]) -> None:
    for llm in models:
        if isinstance(llm, MissingModel):
            raise current().journal.scope.stop(ModelUnavailable(llm.reason))
        protect(getattr(llm, "api_key", None))


def plan_first_crew(crew: Crew) -> dict[Task, PlannedTask]:
    scope, definition = current().journal.scope, definition_hash(crew)
    current_program.get().has_memory |= attach_to_crew(crew)
    scope.on_worker(record_definition, definition, tools=sorted(tools_of(crew)), notes=substitutions(models_of(crew)))
    run = current().run
    stored = scope.on_worker(checkpoints_of_tasks) if run.attempt > 1 or run.origin == Run.Origin.FORK else {}
    tasks = zip(crew.tasks, task_names(crew), strict=True)
    return {task: PlannedTask(name, position, stored.get(name)) for position, (task, name) in enumerate(tasks, 1)}


def plan_other_crew(crew: Crew, within: str) -> dict[Task, PlannedTask]:
    execution = current()
    current_program.get().has_memory |= attach_to_crew(crew)
    execution.journal.scope.on_worker(record_parts, tools=list(tools_of(crew)), notes=substitutions(models_of(crew)))
    if execution.journal.scope.in_call:
        # Its calls count as those of the task whose tool it is.
        return {}
    names = [f"{within or 'later'}/{name}" for name in task_names(crew)]
    return {task: PlannedTask(name) for task, name in zip(crew.tasks, names, strict=True)}


def settle_inputs(program: Program, crew: Crew, given: dict[str, Any], inputs: dict[str, Any] | None) -> dict[str, Any]:
    """Runs after the crew's own callbacks. What they add, such as the time, is kept from the first attempt."""
    execution, inputs = current(), given if inputs is None else inputs
    # A function that has taken the inputs itself may start a crew that has none, and whose braces are then text.
    missing = [name for name in placeholders(crew) if name not in inputs]
    if missing and (inputs or not program.arguments):
        raise execution.journal.scope.stop(missing_inputs_error(program.source, missing))
    if len(crew.before_kickoff_callbacks) == 1:
        return inputs
    used = {name: inputs[name] for name in placeholders(crew) if name in inputs}
    added = {name: value for name, value in used.items() if value != given.get(name)}
    return inputs | execution.journal.pin(f"inputs of crew {len(crew.tasks)}", added) if added else inputs
