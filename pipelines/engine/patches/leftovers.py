"""Ends what CrewAI leaves running when a crew stops early. A script can leave that to its exit; a worker cannot."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from crewai import Agent
from crewai.utilities.rpm_controller import RPMController

from pipelines.engine.patching import Original, around

cleanups: ContextVar[ExitStack | None] = ContextVar("crewkeep_cleanups", default=None)


@contextmanager
def ending_leftovers() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(cleanups.reset, cleanups.set(stack))
        yield


@around(RPMController, "_reset_request_count")
def stop_timer_later(original: Original, controller: RPMController) -> None:
    if stack := cleanups.get():
        stack.callback(controller.stop_rpm_counter)
    original(controller)


@around(Agent, "get_mcp_tools")
def close_mcp_clients_later(original: Original, agent: Agent, *args: Any, **kwargs: Any) -> Any:
    if stack := cleanups.get():
        stack.callback(agent._cleanup_mcp_clients)
    return original(agent, *args, **kwargs)
