"""Runs a crew under the journal."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from crewai import Crew, Task
from crewai.hooks.dispatch import HookAborted, scoped_hooks

from memory.database import OUTAGES
from memory.errors import CrewkeepError
from pipelines.engine.default_model import MissingModel
from pipelines.engine.definition import definition_hash, models_of, placeholders, task_names, tools_of
from pipelines.engine.inspection import substitutions
from pipelines.engine.loading import Built, build, explain
from pipelines.engine.memory import attach
from pipelines.engine.patches.leftovers import ending_leftovers
from pipelines.engine.patches.tasks import Step, steps, structured
from pipelines.engine.patching import managed
from pipelines.execution import Execution
from pipelines.journal.calls import as_stored
from pipelines.journal.limits import check_may_go_on
from pipelines.journal.relay import Relay
from pipelines.learning.queue import learn_from_run
from pipelines.llm.keys import protect
from pipelines.llm.retries import ModelUnavailable
from pipelines.runs.crews import find_crew, missing_inputs_error
from pipelines.runs.scratch import clear_scratch


class CrewFailed(CrewkeepError):
    """The crew itself gave up: a guardrail kept refusing, or its own code raised."""


@dataclass(frozen=True)
class CrewResult:
    output: str
    # The last task's `output_pydantic` or `output_json`, as JSON.
    data: Any
    has_memory: bool


def run_crew(execution: Execution) -> None:
    """Do a run that is one kickoff of its crew."""
    run = execution.run
    result = kickoff(execution, find_crew(run.crew).source, run.inputs)
    with execution.finishing(result.output, data=result.data):
        if result.has_memory:
            learn_from_run(run=run, output=result.output)


def kickoff(execution: Execution, source: str, inputs: Mapping[str, Any]) -> CrewResult:
    """Build the crew and run it, replaying whatever earlier attempts stored."""
    relay, plan = Relay(abort=HookAborted), dict[Task, Step]()
    try:
        with managed(), ending_leftovers(), execution.journal.scope.enter("crew", relay=relay):
            work = partial(build_and_run, execution, source, inputs, plan)
            return relay.serve(work, watch=lambda: check_may_go_on(execution.lease))
    except CrewFailed:
        # Planning comes before any task, so its calls have none.
        for task in [step.name for step in plan.values() if step.failed] or [""]:
            execution.journal.discard_dead_end(task)
        raise
    finally:
        clear_scratch(execution.lease)


def build_and_run(execution: Execution, source: str, inputs: Mapping[str, Any], plan: dict[Task, Step]) -> CrewResult:
    built = build(source)
    has_memory = execution.journal.scope.at_home(lambda: prepare(execution, built, plan))
    built.crew.before_kickoff_callbacks.append(partial(settle_inputs, execution, source, built.crew, dict(inputs)))
    steps.set(plan)
    try:
        with scoped_hooks(built.hooks):
            result = built.crew.kickoff(inputs=built.default_inputs | dict(inputs))
    except (CrewkeepError, *OUTAGES):
        raise
    except (Exception, SystemExit) as error:
        where = "".join(f" in the task {step.name}" for step in plan.values() if step.failed)
        raise CrewFailed(f"The crew failed{where}: {explain(error)}") from None
    # An after_kickoff callback may return anything, or forget to.
    final = result if hasattr(result, "raw") else next(t.output for t in reversed(built.crew.tasks) if t.output)
    return CrewResult(as_stored(final.raw), as_stored(structured(final)), has_memory)


def prepare(execution: Execution, built: Built, plan: dict[Task, Step]) -> bool:
    """Fill the plan with the crew's tasks and their checkpoints. Return whether the crew has memory."""
    crew = built.crew
    for llm in models_of(crew):
        if isinstance(llm, MissingModel):
            raise ModelUnavailable(llm.reason)
        protect(getattr(llm, "api_key", None))
    definition = definition_hash(crew)
    has_memory = attach(crew, execution)
    if not execution.task_names:
        record_definition(execution, crew, definition)
    stored = {checkpoint.task: checkpoint for checkpoint in execution.run.checkpoints.all()}
    for task, name in zip(crew.tasks, task_names(crew, after=execution.task_names), strict=True):
        execution.task_names.append(name)
        plan[task] = Step(name, position=len(execution.task_names), stored=stored.get(name))
    return has_memory


def record_definition(execution: Execution, crew: Crew, definition: str) -> None:
    run = execution.run
    if run.definition == definition:
        return
    changed = bool(run.definition)
    with execution.journal.writing(definition=definition, tools=sorted(tools_of(crew))):
        if changed:
            run.note("definition_changed", "The crew's definition changed. Only what still matches it is reused.")
        for substitution in substitutions(crew):
            run.note("model_substituted", substitution)


def settle_inputs(
    execution: Execution, source: str, crew: Crew, given: dict[str, Any], inputs: dict[str, Any] | None
) -> dict[str, Any]:
    """Runs after the crew's own callbacks. What they add, such as the time, is kept from the first attempt."""
    inputs = given if inputs is None else inputs
    if missing := [name for name in placeholders(crew) if name not in inputs]:
        raise missing_inputs_error(source, missing)
    if len(crew.before_kickoff_callbacks) == 1:
        return inputs
    used = {name: inputs[name] for name in placeholders(crew)}
    added = {name: value for name, value in used.items() if value != given.get(name)}
    return inputs | execution.journal.pin(f"inputs of crew {len(execution.task_names)}", added) if added else inputs
