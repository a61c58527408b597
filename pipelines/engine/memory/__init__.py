"""Gives a crew with `memory=True` the memory of the run's user in place of CrewAI's own."""

from pipelines.engine.memory.binding import attach, attach_to_agent, replacing

__all__ = ["attach", "attach_to_agent", "replacing"]
