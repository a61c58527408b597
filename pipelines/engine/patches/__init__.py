"""Everything that Crewkeep changes in CrewAI. Importing the package installs it."""

from pipelines.engine.patches import (
    approval,
    files,
    leftovers,
    logs,
    model_calls,
    names,
    prompts,
    speed,
    tasks,
    tool_calls,
)

__all__ = ["approval", "files", "leftovers", "logs", "model_calls", "names", "prompts", "speed", "tasks", "tool_calls"]
