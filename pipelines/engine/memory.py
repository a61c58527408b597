"""Puts the run's memory into a crew: its context into each task's prompt, and its tools into each agent's hands.

No argument of a tool names a user or a team, so the tools reach the run's user and nobody else.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NoReturn

from crewai import Agent, Crew, Task
from crewai.memory.storage.factory import set_memory_storage_factory
from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory
from crewai.tools import BaseTool
from crewai.tools.tool_failure import ToolFailure
from django.conf import settings
from pydantic import BaseModel, ConfigDict, Field

from memory.errors import InvalidInput
from pipelines.engine.definition import agents_of
from pipelines.engine.patching import Original, around, is_managed
from pipelines.engine.services import memory
from pipelines.engine.tools import RunTool, on_worker
from pipelines.execution import current
from pipelines.models import Call


class NoStorage:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A run's memory can recall and remember. Use Crewkeep's commands to {name}.")


# CrewAI opens LanceDB as soon as a crew with memory is constructed, which is before it can be given any other.
set_memory_storage_factory(lambda _: NoStorage() if is_managed.get() else None)


class RunMemory(Memory):
    """CrewAI's memory interface, answered from the memory of the run's user and through the run's journal."""

    storage: Any = Field(default_factory=NoStorage, exclude=True)

    def context(self, task: str) -> str:
        """What goes into the prompt of a task."""
        return self._recorded(Call.Kind.RECALL, "context", memory.context_for, {"task": task})

    def recall(  # type: ignore[override]
        self, query: str, scope: str | None = None, categories: list[str] | None = None, limit: int = 10, **_: Any
    ) -> list[MemoryMatch]:
        request = {"query": query, "scope": scope, "categories": categories, "limit": limit}
        return [MemoryMatch(**match) for match in self._recorded(Call.Kind.RECALL, "memory", memory.matches, request)]

    def remember(  # type: ignore[override]
        self, content: str, scope: str | None = None, categories: list[str] | None = None, **details: Any
    ) -> MemoryRecord | None:
        if self.read_only or not settings.CREWKEEP_AGENT_WRITES:
            return None
        request = {"text": content, "scope": scope, "categories": categories, "importance": details.get("importance")}
        stored = self._recorded(Call.Kind.VALUE, "remember", memory.record, request)
        return stored and MemoryRecord(**stored)

    def remember_many(self, contents: list[str], *args: Any, **details: Any) -> list[MemoryRecord]:
        records = [self.remember(content, *args, **details) for content in contents]
        return [record for record in records if record]

    def extract_memories(self, content: str) -> list[str]:
        """Extract nothing: CrewAI calls this after each task, while the user waits. A later job learns from the run."""
        return []

    def _recorded(self, kind: str, name: str, service: Callable[..., Any], request: dict[str, Any]) -> Any:
        execution = current()
        return execution.record(kind, name, request, lambda: execution.journal.scope.on_worker(service, **request))


def attach_to_crew(crew: Crew) -> bool:
    """Replace whatever memory the crew and its agents asked for. Return whether the run is to be learned from."""
    memories = []
    if crew._memory:
        crew._memory = crew.memory = run_memory_like(crew._memory)
        memories.append(crew._memory)
    for agent in agents_of(crew):
        if agent.memory:
            agent.memory = run_memory_like(agent.memory)
            memories.append(agent.memory)
        # A coworker to whom work is delegated has only its own tools. A manager may have none of its own.
        memory = agent.memory or crew._memory
        if memory and agent is not crew.manager_agent:
            agent.tools = _with_memory_tools(agent.tools or [], memory)
    return any(not memory.read_only for memory in memories)


def attach_to_agent(agent: Agent) -> bool:
    """Like `attach_to_crew`, for an agent that works alone."""
    if not agent.memory:
        return False
    agent.memory = memory = run_memory_like(agent.memory)
    agent.tools = _with_memory_tools(agent.tools or [], memory)
    return not memory.read_only


def run_memory_like(own: Any) -> RunMemory:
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


def memory_tools(*, read_only: bool = False) -> list[BaseTool]:
    reading: list[BaseTool] = [Recall(), SearchConversations()]
    if read_only or not settings.CREWKEEP_AGENT_WRITES:
        return reading
    return [*reading, Remember(), AppendToBlock(), ReplaceBlock(), NoteForConversation()]


class MemoryTool(RunTool):
    module_in_prompts: ClassVar = "pipelines.engine.memory.tools"
    # Takes the tool's arguments by name.
    service: ClassVar[Callable[..., str]]

    def _run(self, **arguments: Any) -> str | ToolFailure:
        try:
            return on_worker(type(self).service, **self.args_schema(**arguments).model_dump())
        except InvalidInput as error:
            return ToolFailure(message=str(error))


class RecallArguments(BaseModel):
    query: str = Field(description="What to look for, in a few words of the user's language.")
    as_of: str | None = Field(None, description="An ISO date, to see what held then. Leave it out for today.")


class Recall(MemoryTool):
    name: str = "recall"
    description: str = "Search the facts known about this user and their team. Use it when the prompt lacks one."
    args_schema: type[BaseModel] = RecallArguments
    service: ClassVar = memory.recall_facts


class ConversationSearchArguments(BaseModel):
    # The title goes into the prompt of an agent that calls its tools in text, and a stored run resumes by its prompts.
    model_config = ConfigDict(title="SearchArguments")

    query: str = Field(description="Words that were probably said, in the user's language.")
    since: str | None = Field(None, description="An ISO date, to leave out what was said before it.")
    before: str | None = Field(None, description="An ISO date, to leave out what was said from then on.")


class SearchConversations(MemoryTool):
    name: str = "search_conversations"
    description: str = "Search this user's past messages and their summaries. Use it when they refer to earlier talk."
    args_schema: type[BaseModel] = ConversationSearchArguments
    service: ClassVar = memory.search_conversations


class RememberArguments(BaseModel):
    text: str = Field(description="One short fact that stands alone, in the user's own words.")
    key: str | None = Field(None, description="A name such as work_city, if a later value should replace this one.")
    importance: float | None = Field(None, description="From 0 to 1; 0.8 for what should shape most answers.")


class Remember(MemoryTool):
    name: str = "remember"
    description: str = "Keep one fact for this user's later conversations. Use it when they ask you to. Never a secret."
    args_schema: type[BaseModel] = RememberArguments
    service: ClassVar = memory.remember


class BlockArguments(BaseModel):
    label: str = Field(description='"profile" for who the user is, or "task" for what they are working on.')
    text: str = Field(description="The text to write.")


class AppendToBlock(MemoryTool):
    name: str = "append_core_note"
    description: str = (
        "Add a line to a core note. Core notes are in every prompt, so keep them for what always matters."
    )
    args_schema: type[BaseModel] = BlockArguments
    service: ClassVar = partial(memory.write_block, append=True)


class ReplaceBlock(MemoryTool):
    name: str = "replace_core_note"
    description: str = "Replace the whole text of a core note that is out of date or full. An empty text clears it."
    args_schema: type[BaseModel] = BlockArguments
    service: ClassVar = partial(memory.write_block, append=False)


class StateArguments(BaseModel):
    name: str = Field(description="A short name, such as order_number.")
    value: str = Field(description="Its value. An empty one removes it.")


class NoteForConversation(MemoryTool):
    name: str = "note_for_conversation"
    description: str = "Keep a detail in the prompt for the rest of this conversation only, such as the step reached."
    args_schema: type[BaseModel] = StateArguments
    service: ClassVar = memory.note_for_conversation


def _with_memory_tools(tools: list[BaseTool], memory: Any) -> list[BaseTool]:
    """A tool of the crew's own wins over one of the same name."""
    return Crew._merge_tools(memory_tools(read_only=memory.read_only), list(tools))
