from collections.abc import Callable
from typing import Any

from crewai.tools import BaseTool
from crewai.types.callback import SerializableCallable
from pydantic import BaseModel, model_validator

from pipelines.execution import current


def on_worker(service: Callable[..., str], *args: Any, **kwargs: Any) -> str:
    return current().journal.scope.ask_worker(service, *args, **kwargs)


def never(arguments: Any = None, result: Any = None) -> bool:
    return False


class RunTool(BaseTool):
    # CrewAI's cache would answer a second listing or recall with the first, and skip a write that restores a file.
    cache_function: SerializableCallable = never


class Arguments(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_means_omitted(cls, given: Any) -> Any:
        # CrewAI offers every argument as required, so models send null for those that they do not need.
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given
