"""The agents' memory tools. No argument names a user or a team: they reach the run's user and nothing else."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from crewai.tools import BaseTool
from crewai.tools.tool_failure import ToolFailure
from django.conf import settings
from pydantic import BaseModel, Field

from memory.errors import InvalidInput
from pipelines.engine.services import memory
from pipelines.engine.tools.base import RunTool, on_worker


def memory_tools(*, read_only: bool = False) -> list[BaseTool]:
    reading: list[BaseTool] = [Recall(), SearchConversations()]
    if read_only or not settings.CREWKEEP_AGENT_WRITES:
        return reading
    return [*reading, Remember(), AppendToBlock(), ReplaceBlock(), NoteForConversation()]


class MemoryTool(RunTool):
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


class SearchArguments(BaseModel):
    query: str = Field(description="Words that were probably said, in the user's language.")
    since: str | None = Field(None, description="An ISO date, to leave out what was said before it.")
    before: str | None = Field(None, description="An ISO date, to leave out what was said from then on.")


class SearchConversations(MemoryTool):
    name: str = "search_conversations"
    description: str = "Search this user's past messages and their summaries. Use it when they refer to earlier talk."
    args_schema: type[BaseModel] = SearchArguments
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
