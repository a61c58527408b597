"""What comes back from a crew, which the worker must be able to read without CrewAI."""

from dataclasses import dataclass
from typing import Any

from memory.errors import CrewkeepError


class CrewFailed(CrewkeepError):
    """The crew itself gave up: a guardrail kept refusing, or its own code raised."""


@dataclass(frozen=True)
class CrewResult:
    output: str
    # The typed output, such as the last task's `output_pydantic`, as JSON.
    data: Any
    has_memory: bool


@dataclass(frozen=True)
class AgentModel:
    agent: str
    model: str


@dataclass(frozen=True)
class Inspection:
    source: str
    # A crew's tasks, or a Flow's steps.
    tasks: tuple[str, ...] = ()
    required_inputs: tuple[str, ...] = ()
    optional_inputs: tuple[str, ...] = ()
    models: tuple[AgentModel, ...] = ()
    warnings: tuple[str, ...] = ()
