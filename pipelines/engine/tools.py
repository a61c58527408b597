"""Tools that any crew can use, by name or by import. Each acts for the user of the run that calls it."""

import json
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from crewai.tools import BaseTool
from crewai.types.callback import SerializableCallable
from pydantic import BaseModel, Field, field_validator, model_validator

from pipelines.artifacts.store import TEXT_TYPES
from pipelines.engine.services.tools import list_files, read_file, remind, search_policies, write_file
from pipelines.execution import current
from pipelines.runs.readings import POLICY_TOOL


def on_worker(service: Callable[..., str], *args: Any, **kwargs: Any) -> str:
    return current().journal.scope.ask_worker(service, *args, **kwargs)


def never(arguments: Any = None, result: Any = None) -> bool:
    return False


class RunTool(BaseTool):
    # CrewAI's cache would answer a second listing or recall with the first, and skip a write that restores a file.
    cache_function: SerializableCallable = never
    # The module that its repr names. CrewAI's planner puts the repr into a prompt, and a resumed run finds its plan
    # by that prompt, so this stays as it is when the code moves.
    module_in_prompts: ClassVar[str]

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        shown = dict(super().__repr_args__())
        schema, module = self.args_schema, self.module_in_prompts
        # A project may subclass a tool or its arguments, and its own classes keep their names.
        if schema.__module__.startswith("pipelines."):
            name = schema.model_config.get("title") or schema.__name__
            shown["args_schema"] = type(name, (), {"__module__": module})
        if type(self).__module__.startswith("pipelines."):
            shown["tool_type"] = f"{module}.{type(self).__name__}"
        yield from shown.items()


class Arguments(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_means_omitted(cls, given: Any) -> Any:
        # CrewAI offers every argument as required, so models send null for those that they do not need.
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


class SearchArguments(Arguments):
    query: str = Field(
        min_length=1,
        max_length=1000,
        description="What to find, in the language and the words that the documents would use, or a clause's number.",
    )
    as_of: str = Field(default="", description="An ISO date, to search the versions in force then. Empty for today.")


class SearchPolicies(RunTool):
    module_in_prompts: ClassVar = "pipelines.engine.tools.policies"
    name: str = POLICY_TOOL
    description: str = (
        "Searches the organisation's policy documents, and returns the best clauses, each with a number to cite. "
        "Use it when the clauses that you have do not settle the question, or refer to another clause. "
        "`query` is a few words or a whole question, and `as_of` is for a question about another time."
    )
    args_schema: type[BaseModel] = SearchArguments

    def _run(self, query: str, as_of: str = "") -> str:
        return on_worker(search_policies, query, as_of)


class WriteArguments(Arguments):
    content: str = Field(description="The complete text of the file. Never a summary, a reference or a placeholder.")
    name: str = Field(
        default="",
        description=f"A name such as q3-sales.json, in any language, that ends in one of {', '.join(TEXT_TYPES)}. "
        "Give no bucket and no date: they are added for you.",
    )

    @field_validator("content", mode="before")
    @classmethod
    def _accept_json_itself(cls, content: Any) -> Any:
        return json.dumps(content, ensure_ascii=False, indent=2) if isinstance(content, dict | list) else content


class WriteFile(RunTool):
    module_in_prompts: ClassVar = "pipelines.engine.tools.files"
    name: str = "write_file"
    description: str = (
        "Saves a text file in the user's storage (S3), and returns its key. "
        "Use it once for each finished result that should outlast this run, such as a report or JSON data. "
        "`content` is the file's complete text, and `name` is what to call it. "
        "The file is saved only if the reply begins with 'Stored'."
    )
    args_schema: type[BaseModel] = WriteArguments

    def _run(self, content: str, name: str = "") -> str:
        return on_worker(write_file, content, name)


class ReadArguments(Arguments):
    name: str = Field(min_length=1, description="The file's key or name, as list_files gives it.")
    offset: int = Field(default=0, ge=0, description="The character to start from. Leave it at 0 at first.")


class ReadFile(RunTool):
    module_in_prompts: ClassVar = "pipelines.engine.tools.files"
    name: str = "read_file"
    description: str = (
        "Returns the text of a report or file that was stored for this user, by this run or an earlier one. "
        "Use it when you need what such a file says. "
        "`name` is its key or name, and `offset` continues a long file."
    )
    args_schema: type[BaseModel] = ReadArguments

    def _run(self, name: str, offset: int = 0) -> str:
        return on_worker(read_file, name, offset)


class ListArguments(Arguments):
    containing: str = Field(default="", description="Part of a name, or 'reports/' for reports. Empty lists all.")


class ListFiles(RunTool):
    module_in_prompts: ClassVar = "pipelines.engine.tools.files"
    name: str = "list_files"
    description: str = (
        "Lists the reports and files that were stored for this user, newest first, with their times and keys. "
        "Use it for a question such as 'where is my last report?'. "
        "`containing` narrows the list."
    )
    args_schema: type[BaseModel] = ListArguments

    def _run(self, containing: str = "") -> str:
        return on_worker(list_files, containing)


class ReminderArguments(Arguments):
    text: str = Field(description="What to remind the user of, in their language, complete enough to read alone.")
    at: str = Field(default="", description="The local date and time, as YYYY-MM-DDTHH:MM. Empty with in_minutes.")
    in_minutes: int = Field(default=0, ge=0, le=10**7, description="Minutes from now. 0 when `at` is given.")


class SetReminder(RunTool):
    module_in_prompts: ClassVar = "pipelines.engine.tools.reminders"
    name: str = "set_reminder"
    description: str = (
        "Sets a reminder that reaches the user at its time. "
        "Use it only when the user asks to be reminded. "
        "`text` is the message. Give the time either as `at` or as `in_minutes`."
    )
    args_schema: type[BaseModel] = ReminderArguments

    def _run(self, text: str, at: str = "", in_minutes: int = 0) -> str:
        return on_worker(remind, text, at, in_minutes)


TOOLS: dict[str, type[BaseTool]] = {
    tool.model_fields["name"].default: tool for tool in (SearchPolicies, WriteFile, ReadFile, ListFiles, SetReminder)
}
