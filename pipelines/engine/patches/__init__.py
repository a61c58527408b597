"""Everything that Crewkeep changes in CrewAI. Importing the package installs it."""

from pipelines.engine.patches import (
    crews,
    files,
    flows,
    knowledge,
    logs,
    model_calls,
    names,
    prompts,
    tasks,
    tool_calls,
)

__all__ = ["crews", "files", "flows", "knowledge", "logs", "model_calls", "names", "prompts", "tasks", "tool_calls"]
