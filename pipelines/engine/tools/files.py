import json
from typing import Any

from django.utils import timezone
from pydantic import BaseModel, Field, field_validator

from memory import provenance
from memory.errors import InvalidInput
from pipelines.artifacts.drafts import check_draft
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.names import TEXT_TYPES
from pipelines.artifacts.store import find_artifact, list_artifacts, read_text, save_artifact
from pipelines.engine.tools.base import Arguments, RunTool
from pipelines.execution import current
from pipelines.learning.prompts import one_line

PAGE_CHARACTERS = 8000
LISTED_FILES = 20
QUESTION_TOKENS = 40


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
        execution, draft = current(), check_draft(name=name, content=content)
        artifact = save_artifact(run=execution.run, name=draft.name, content=draft.content, lease=execution.lease)
        return f"Stored {artifact.size} bytes under the key {artifact.key}"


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
        text = read_text(find_artifact(user=current().user, reference=name))
        if offset > len(text):
            raise InvalidInput(f"The file has only {len(text)} characters.")
        end = offset + PAGE_CHARACTERS
        more = f"\n\n[The file has {len(text)} characters. Read on with offset {end}.]" if end < len(text) else ""
        return text[offset:end] + more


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
        files = list_artifacts(user=current().user, containing=containing)
        newest = list(files.select_related("run")[:LISTED_FILES])
        provenance.seen(source for file in newest for source in file.sources)
        lines = [listed(file) for file in newest]
        if older := files.count() - len(lines):
            lines.append(f"There are {older} older files. Narrow the list to see them.")
        return "\n".join(lines) or "This user has no such file."


def listed(file: Artifact) -> str:
    line = f"{file.key} ({timezone.localtime(file.created_at):%Y-%m-%d %H:%M}, {file.size} bytes)"
    if file.kind == Artifact.Kind.REPORT:
        return f"{line}, a report on: {one_line(file.run.inputs['question'], QUESTION_TOKENS)}"
    return line
