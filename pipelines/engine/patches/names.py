"""What a definition gets when it names no model, or names one of Crewkeep's tools."""

import os
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai.project import crew_base, json_loader
from crewai.utilities import llm_utils
from django.conf import settings

from pipelines.engine.default_model import MissingModel, configured_model, lacks_openai_key
from pipelines.engine.definition import substitutions
from pipelines.engine.patches import model_calls  # noqa: F401 (its patches must lie inside these)
from pipelines.engine.patching import Original, around
from pipelines.engine.services.checkpoints import record_parts
from pipelines.engine.tools import TOOLS
from pipelines.execution import current

# How a project's `.env` names the model of the agents that name none, in CrewAI's order.
MODEL_VARIABLES = ("MODEL", "MODEL_NAME", "OPENAI_MODEL_NAME")

project_names_a_model = ContextVar("crewkeep_project_names_a_model", default=False)


def use_model_of_project(variables: Mapping[str, str]) -> None:
    if named := next(filter(None, map(variables.get, MODEL_VARIABLES)), ""):
        os.environ[MODEL_VARIABLES[0]] = named
        project_names_a_model.set(named not in configured_names())


def configured_names() -> tuple[str, str]:
    return settings.CREWKEEP_LLM_MODEL, f"openai/{settings.CREWKEEP_LLM_MODEL}"


@around(llm_utils, "create_llm")
def create_llm(original: Original, llm_value: Any = None) -> Any:
    names_none = llm_value is None and not project_names_a_model.get()
    if names_none or llm_value in configured_names() or isinstance(llm_value, MissingModel):
        return configured_model()
    llm = original(llm_value)
    return configured_model(like=llm) if lacks_openai_key(llm) else llm


@around(OpenAICompletion, "call")
@around(OpenAICompletion, "acall")
def call_stand_in(original: Original, llm: OpenAICompletion, /, *args: Any, **kwargs: Any) -> Any:
    """A model that a step makes and calls itself has passed through no agent."""
    if not lacks_openai_key(llm):
        return original(llm, *args, **kwargs)
    stand_in = configured_model(like=llm)
    stand_in.response_format = llm.response_format
    current().journal.scope.on_worker(record_parts, tools=[], notes=substitutions([stand_in]))
    return getattr(stand_in, original.__name__)(*args, **kwargs)


@around(json_loader, "_find_tool_class")
def find_tool_for_json(original: Original, name: str) -> Any:
    return TOOLS.get(name) or original(name)


@around(crew_base, "_filter_methods")
def find_tools_for_yaml(original: Original, methods: dict[str, Any], attribute: str) -> Any:
    found = original(methods, attribute)
    return TOOLS | found if attribute == "is_tool" else found
