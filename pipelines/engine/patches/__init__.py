"""Everything that Crewkeep changes in CrewAI. Importing the package installs it."""

from pipelines.engine.patches import crews, flows, knowledge, model_calls, names, privacy, prompts, tasks, tool_calls

__all__ = ["crews", "flows", "knowledge", "model_calls", "names", "privacy", "prompts", "tasks", "tool_calls"]
