"""Spares CrewAI work that changes nothing. The time saved pays for the journal's writes."""

from collections.abc import Coroutine
from copy import deepcopy
from functools import lru_cache
from typing import Any

from crewai.agents.agent_executor import AgentExecutor, AgentExecutorState
from crewai.flow.flow import FlowState
from crewai.utilities import file_store, pydantic_schema_utils

from pipelines.engine.patching import Original, around


class StateWithId(FlowState, AgentExecutorState):
    pass


@around(AgentExecutor, "_create_initial_state")
def reuse_state_class(original: Original, executor: AgentExecutor) -> Any:
    """The original compiles this same pydantic class again for every agent."""
    return StateWithId() if type(executor) is AgentExecutor else original(executor)


@around(AgentExecutor, "_condition_met")
def compare_plain_condition(
    original: Original, executor: AgentExecutor, condition: Any, trigger: str, key: Any
) -> bool:
    """Asked hundreds of times in a task. Only `and` conditions need the original's record of earlier events."""
    return condition == trigger if isinstance(condition, str) else original(executor, condition, trigger, key)


@around(file_store, "_run_sync")
def skip_absent_file_store(original: Original, lookup: Coroutine[Any, Any, Any]) -> Any:
    """Without its optional file cache, CrewAI starts an event loop several times a task to find nothing."""
    return lookup.close() if file_store._file_store is None else original(lookup)


@around(pydantic_schema_utils, "generate_model_description")
def describe_each_class_once(original: Original, model: type, **options: Any) -> Any:
    """Asked several times in a task for the arguments of every tool. Callers change what they get."""
    return deepcopy(description_of(original, model, **options))


@lru_cache(maxsize=256)
def description_of(describe: Original, model: type, **options: Any) -> Any:
    return describe(model, **options)
