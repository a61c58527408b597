import json
from typing import Any

from pydantic import BaseModel, Field, field_validator

from pipelines.artifacts.names import TEXT_TYPES
from pipelines.engine.services import files
from pipelines.engine.tools.base import Arguments, RunTool, on_worker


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
    name: str = "write_file"
    description: str = (
        "Saves a text file in the user's storage (S3), and returns its key. "
        "Use it once for each finished result that should outlast this run, such as a report or JSON data. "
        "`content` is the file's complete text, and `name` is what to call it. "
        "The file is saved only if the reply begins with 'Stored'."
    )
    args_schema: type[BaseModel] = WriteArguments

    def _run(self, content: str, name: str = "") -> str:
        return on_worker(files.write_file, content, name)


class ReadArguments(Arguments):
    name: str = Field(min_length=1, description="The file's key or name, as list_files gives it.")
    offset: int = Field(default=0, ge=0, description="The character to start from. Leave it at 0 at first.")


class ReadFile(RunTool):
    name: str = "read_file"
    description: str = (
        "Returns the text of a report or file that was stored for this user, by this run or an earlier one. "
        "Use it when you need what such a file says. "
        "`name` is its key or name, and `offset` continues a long file."
    )
    args_schema: type[BaseModel] = ReadArguments

    def _run(self, name: str, offset: int = 0) -> str:
        return on_worker(files.read_file, name, offset)


class ListArguments(Arguments):
    containing: str = Field(default="", description="Part of a name, or 'reports/' for reports. Empty lists all.")


class ListFiles(RunTool):
    name: str = "list_files"
    description: str = (
        "Lists the reports and files that were stored for this user, newest first, with their times and keys. "
        "Use it for a question such as 'where is my last report?'. "
        "`containing` narrows the list."
    )
    args_schema: type[BaseModel] = ListArguments

    def _run(self, containing: str = "") -> str:
        return on_worker(files.list_files, containing)
