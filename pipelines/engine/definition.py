"""Describes a built crew, to tell whether it is still the one that a run began with."""

import inspect
from collections.abc import Iterable
from functools import lru_cache
from types import CodeType
from typing import Any

from crewai import Crew, Task
from crewai.utilities.string_utils import _VARIABLE_PATTERN, sanitize_tool_name

from pipelines.engine.default_model import ConfiguredModel, MissingModel
from pipelines.journal.scopes import digest
from pipelines.models.journal import MAX_TASK_NAME_LENGTH


def agents_of(crew: Crew) -> list[Any]:
    agents = [*crew.agents, *(task.agent for task in crew.tasks), crew.manager_agent]
    return list({id(agent): agent for agent in agents if agent}.values())


def models_of(crew: Crew) -> list[Any]:
    return [llm for llm in (*(agent.llm for agent in agents_of(crew)), crew.manager_llm, crew.planning_llm) if llm]


def tools_of(crew: Crew) -> dict[str, Any]:
    """By the names that models know them by."""
    return {sanitize_tool_name(t.name): t for holder in (*agents_of(crew), *crew.tasks) for t in holder.tools or []}


def task_names(crew: Crew) -> list[str]:
    """A name for each task, different from the others."""
    names: list[str] = []
    for position, task in enumerate(crew.tasks, 1):
        name = " ".join((task.name or "").split())[:MAX_TASK_NAME_LENGTH] or "task"
        names.append(f"{name}-{position}" if name in (*names, "task") else name)
    return names


def placeholders(crew: Crew) -> list[str]:
    texts: list[str | None] = [text for agent in crew.agents for text in (agent.role, agent.goal, agent.backstory)]
    texts += [text for task in crew.tasks for text in (task.description, task.expected_output, task.output_file)]
    return list(dict.fromkeys(name for text in texts for name in _VARIABLE_PATTERN.findall(text or "")))


def definition_hash(crew: Crew) -> str:
    return digest(
        crew.process.value,
        crew.planning,
        describe_model(crew.manager_llm),
        [describe_agent(agent) for agent in agents_of(crew)],
        [(describe_task(task), task.agent and task.agent.role) for task in crew.tasks],
        [context_names(task) for task in crew.tasks],
    )


def context_names(task: Task) -> list[str] | None:
    return [other.name or other.description for other in task.context] if isinstance(task.context, list) else None


def describe_task(task: Task) -> list[Any]:
    guardrails = task.guardrails if isinstance(task.guardrails, list | tuple) else [task.guardrails]
    types = (task.output_pydantic, task.output_json, task.response_model)
    return [
        task.description,
        task.expected_output,
        task.output_file,
        [task.markdown, task.human_input, task.async_execution],
        [output_type and output_type.model_json_schema() for output_type in types],
        [describe_code(check) for check in (task.guardrail, *guardrails, getattr(task, "condition", None))],
        [describe_tool(tool) for tool in task.tools or []],
    ]


def describe_agent(agent: Any) -> list[Any]:
    tools = [describe_tool(tool) for tool in agent.tools or []]
    return [agent.role, agent.goal, agent.backstory, agent.allow_delegation, describe_model(agent.llm), tools]


def describe_model(llm: Any) -> Any:
    """Never the key or the address, which may change without changing the crew."""
    if isinstance(llm, ConfiguredModel | MissingModel):
        return "configured"
    return llm and [llm.model, llm.temperature]


def describe_tool(tool: Any) -> list[Any]:
    return [tool.name, tool.description, list(tool.args_schema.model_fields)]


def describe_code(function: Any) -> str | None:
    if function is None or isinstance(function, str):
        return function
    code = getattr(function, "__code__", None)
    return source_of(code) if code else type(function).__qualname__


@lru_cache(maxsize=1024)
def source_of(code: CodeType) -> str:
    try:
        return inspect.getsource(code)
    except OSError:
        return code.co_qualname


def substitutions(models: Iterable[Any]) -> list[str]:
    return sorted(
        {
            f"There is no OPENAI_API_KEY for {llm.stands_in_for}, so the configured model, {llm.model}, stands in."
            for llm in models
            if isinstance(llm, ConfiguredModel) and llm.stands_in_for
        }
    )
