"""Keeps prompts as typed, and the same on every attempt.

CrewAI fills placeholders one after another, so a value that contains `{tools}` or `{topic}` is filled in turn.
"""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from crewai.agents.agent_executor import AgentExecutor
from crewai.utilities import string_utils, tool_result_artifacts
from crewai.utilities.prompts import Prompts

from pipelines.engine.patching import Original, around
from pipelines.execution import current

# Stands for "{" in an agent's own text until the last placeholder is filled. Unicode keeps it for such uses.
SHIELD = "\ufdd0"


def fill(template: str, values: Mapping[str, Any]) -> str:
    return string_utils._VARIABLE_PATTERN.sub(lambda match: str(values.get(match[1], match[0])), template)


@around(string_utils, "interpolate_only")
def fill_inputs(original: Original, input_string: str | None, inputs: dict[str, Any]) -> str:
    original(input_string, dict.fromkeys(inputs, ""))  # for its errors
    return fill(input_string or "", inputs)


@around(Prompts, "_build_prompt")
def shield_agent(original: Original, prompts: Prompts, *args: Any, **kwargs: Any) -> str:
    texts = {name: getattr(prompts.agent, name).replace("{", SHIELD) for name in ("role", "goal", "backstory")}
    return original(prompts.model_copy(update={"agent": SimpleNamespace(**texts)}), *args, **kwargs)


@around(AgentExecutor, "_format_prompt")
def fill_prompt(original: Original, prompt: str, inputs: dict[str, str]) -> str:
    values = {name: inputs[name] for name in ("input", "tool_names", "tools")}
    return "{".join(fill(part, values) for part in prompt.split(SHIELD))


@around(Prompts, "_build_date_block")
def keep_date(original: Original, prompts: Prompts) -> str:
    block = original(prompts)
    return current().journal.pin(f"date as {prompts.agent.date_format}", block) if block else ""


@around(tool_result_artifacts, "token_urlsafe")
def name_long_result(original: Original, size: int) -> str:
    """A long tool result is put in a file, whose random name would otherwise be in the prompt."""
    return current().journal.scope.next_key("long result")[:size]
