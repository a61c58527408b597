"""The agents' memory tools. No argument names a user or a team: they reach the run's user and nothing else."""

from typing import Any

from crewai.tools import BaseTool
from crewai.tools.tool_failure import ToolFailure
from django.conf import settings
from pydantic import BaseModel, Field

from memory.blocks import append_block, replace_block
from memory.chats.state import update_state
from memory.errors import InvalidInput
from memory.facts.encoding import refuse_secret
from memory.recall import Filters, Kind, recall
from memory.times import parse_time
from pipelines.engine.tools.base import RunTool
from pipelines.execution import current
from pipelines.learning.agent_writes import remember_for_agent
from pipelines.learning.context import describe
from pipelines.learning.prompts import one_line
from pipelines.learning.proposals import read_proposal
from pipelines.learning.queue import conversation_of
from pipelines.learning.rules import NOTES_SCOPE
from pipelines.models import Run

HITS = 8
HIT_TOKENS = 300


def memory_tools(*, read_only: bool = False) -> list[BaseTool]:
    reading: list[BaseTool] = [Recall(), SearchConversations()]
    if read_only or not settings.CREWKEEP_AGENT_WRITES:
        return reading
    return [*reading, Remember(), AppendToBlock(), ReplaceBlock(), NoteForConversation()]


class MemoryTool(RunTool):
    def _run(self, **arguments: Any) -> str | ToolFailure:
        try:
            return self.use(current().run, self.args_schema(**arguments))
        except InvalidInput as error:
            return ToolFailure(message=str(error))

    def use(self, run: Run, arguments: Any) -> str:
        raise NotImplementedError


class WritingTool(MemoryTool):
    def use(self, run: Run, arguments: Any) -> str:
        with current().lease.guard():
            return self.write(run, arguments)

    def write(self, run: Run, arguments: Any) -> str:
        raise NotImplementedError


def search(run: Run, query: str, **options: Any) -> str:
    hits = recall(user=run.user, query=query, limit=HITS, run_id=run.pk, **options)
    lines = [f"- {one_line(describe(hit), HIT_TOKENS)}" for hit in hits]
    # The agent is a model already, so it rewrites the query itself, and no hidden call delays the answer.
    if all(hit.confidence < settings.CREWKEEP_DEEP_RECALL_BELOW for hit in hits):
        lines.append("Nothing matches well. Try once more in other words, or say that you do not know.")
    return "\n".join(lines)


class RecallArguments(BaseModel):
    query: str = Field(description="What to look for, in a few words of the user's language.")
    as_of: str | None = Field(None, description="An ISO date, to see what held then. Leave it out for today.")


class Recall(MemoryTool):
    name: str = "recall"
    description: str = "Search the facts known about this user and their team. Use it when the prompt lacks one."
    args_schema: type[BaseModel] = RecallArguments

    def use(self, run: Run, arguments: RecallArguments) -> str:
        as_of = parse_time(arguments.as_of) if arguments.as_of else None
        return search(run, arguments.query, kinds=[Kind.FACT], team=run.crew, as_of=as_of)


class SearchArguments(BaseModel):
    query: str = Field(description="Words that were probably said, in the user's language.")
    since: str | None = Field(None, description="An ISO date, to leave out what was said before it.")
    before: str | None = Field(None, description="An ISO date, to leave out what was said from then on.")


class SearchConversations(MemoryTool):
    name: str = "search_conversations"
    description: str = "Search this user's past messages and their summaries. Use it when they refer to earlier talk."
    args_schema: type[BaseModel] = SearchArguments

    def use(self, run: Run, arguments: SearchArguments) -> str:
        since, before = (parse_time(day) if day else None for day in (arguments.since, arguments.before))
        filters = Filters(since=since, until=before or run.created_at)
        return search(run, arguments.query, kinds=[Kind.MESSAGE, Kind.SUMMARY], filters=filters)


class RememberArguments(BaseModel):
    text: str = Field(description="One short fact that stands alone, in the user's own words.")
    key: str | None = Field(None, description="A name such as work_city, if a later value should replace this one.")
    importance: float | None = Field(None, description="From 0 to 1; 0.8 for what should shape most answers.")


class Remember(WritingTool):
    name: str = "remember"
    description: str = "Keep one fact for this user's later conversations. Use it when they ask you to. Never a secret."
    args_schema: type[BaseModel] = RememberArguments

    def write(self, run: Run, arguments: RememberArguments) -> str:
        fact = remember_for_agent(run=run, proposal=read_proposal(arguments.model_dump()))
        if fact.scope == NOTES_SCOPE:
            return "Kept as your own note, not as a fact, because the user did not say it."
        return f"Remembered: {fact.text}"


class BlockArguments(BaseModel):
    label: str = Field(description='"profile" for who the user is, or "task" for what they are working on.')
    text: str = Field(description="The text to write.")


class AppendToBlock(WritingTool):
    name: str = "append_core_note"
    description: str = (
        "Add a line to a core note. Core notes are in every prompt, so keep them for what always matters."
    )
    args_schema: type[BaseModel] = BlockArguments

    def write(self, run: Run, arguments: BlockArguments) -> str:
        block = append_block(user=run.user, label=arguments.label, text=arguments.text, author=run.crew)
        return f"The note {block.label} now reads:\n{block.text}"


class ReplaceBlock(WritingTool):
    name: str = "replace_core_note"
    description: str = "Replace the whole text of a core note that is out of date or full. An empty text clears it."
    args_schema: type[BaseModel] = BlockArguments

    def write(self, run: Run, arguments: BlockArguments) -> str:
        block = replace_block(user=run.user, label=arguments.label, text=arguments.text, author=run.crew)
        return f"The note {block.label} now reads:\n{block.text}"


class StateArguments(BaseModel):
    name: str = Field(description="A short name, such as order_number.")
    value: str = Field(description="Its value. An empty one removes it.")


class NoteForConversation(WritingTool):
    name: str = "note_for_conversation"
    description: str = "Keep a detail in the prompt for the rest of this conversation only, such as the step reached."
    args_schema: type[BaseModel] = StateArguments

    def write(self, run: Run, arguments: StateArguments) -> str:
        refuse_secret(f"{arguments.name}: {arguments.value}")
        update_state(conversation=conversation_of(run), changes={arguments.name: arguments.value or None})
        return "Noted."
