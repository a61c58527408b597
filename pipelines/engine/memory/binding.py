"""Puts the run's memory into a crew: its context into each task's prompt, and its tools into each agent's hands."""

from typing import Any

from crewai import Agent, Crew, Task
from crewai.memory.storage.factory import set_memory_storage_factory
from crewai.tools import BaseTool

from pipelines.engine.definition import agents_of
from pipelines.engine.memory.run_memory import NoStorage, RunMemory
from pipelines.engine.memory.tools import memory_tools
from pipelines.engine.patching import Original, around, is_managed

# CrewAI opens LanceDB as soon as a crew with memory is constructed, which is before it can be given any other.
set_memory_storage_factory(lambda _: NoStorage() if is_managed.get() else None)


def attach(crew: Crew) -> bool:
    """Replace whatever memory the crew and its agents asked for. Return whether the run is to be learned from."""
    memories = []
    if crew._memory:
        crew._memory = crew.memory = replacing(crew._memory)
        memories.append(crew._memory)
    for agent in agents_of(crew):
        if agent.memory:
            agent.memory = replacing(agent.memory)
            memories.append(agent.memory)
        # A coworker to whom work is delegated has only its own tools. A manager may have none of its own.
        if (memory := agent.memory or crew._memory) and agent is not crew.manager_agent:
            agent.tools = _with_memory_tools(agent.tools or [], memory)
    return any(not memory.read_only for memory in memories)


def attach_to_agent(agent: Agent) -> bool:
    """The same for an agent that works alone."""
    if not agent.memory:
        return False
    agent.memory = memory = replacing(agent.memory)
    agent.tools = _with_memory_tools(agent.tools or [], memory)
    return not memory.read_only


def replacing(own: Any) -> RunMemory:
    return RunMemory(read_only=getattr(own, "read_only", False))


@around(Crew, "_add_memory_tools")
def offer_tools(original: Original, crew: Crew, tools: list[BaseTool], memory: Any) -> list[BaseTool]:
    return _with_memory_tools(tools, memory) if isinstance(memory, RunMemory) else original(crew, tools, memory)


@around(Agent, "_retrieve_memory_context")
def add_context(original: Original, agent: Agent, task: Task, task_prompt: str) -> str:
    """CrewAI's own version has room for five search hits only, and hides any failure, a lost lease too."""
    memory = agent.memory or getattr(agent.crew, "_memory", None)
    if not isinstance(memory, RunMemory):
        return original(agent, task, task_prompt)
    context = memory.context(task.description)
    return f"{task_prompt}\n\n{context}" if context else task_prompt


def _with_memory_tools(tools: list[BaseTool], memory: Any) -> list[BaseTool]:
    """A tool of the crew's own wins over one of the same name."""
    return Crew._merge_tools(memory_tools(read_only=memory.read_only), list(tools))
