"""What a definition gets when it names no model, or names one of Crewkeep's tools."""

from typing import Any

from crewai.project import crew_base, json_loader
from crewai.utilities import llm_utils
from django.conf import settings

from pipelines.engine.default_model import MissingModel, configured_model, lacks_openai_key
from pipelines.engine.patching import Original, around
from pipelines.engine.tools import TOOLS


@around(llm_utils, "create_llm")
def create_llm(original: Original, llm_value: Any = None) -> Any:
    configured = settings.CREWKEEP_LLM_MODEL
    if llm_value in (None, configured, f"openai/{configured}") or isinstance(llm_value, MissingModel):
        return configured_model()
    llm = original(llm_value)
    return configured_model(like=llm) if lacks_openai_key(llm) else llm


@around(json_loader, "_find_tool_class")
def find_tool_for_json(original: Original, name: str) -> Any:
    return TOOLS.get(name) or original(name)


@around(crew_base, "_filter_methods")
def find_tools_for_yaml(original: Original, methods: dict[str, Any], attribute: str) -> Any:
    found = original(methods, attribute)
    return TOOLS | found if attribute == "is_tool" else found
