"""Reads the records of a memory from files, and checks each before anything is stored.

A path may hold JSON Lines, Markdown, a folder of those, or the LanceDB folder of CrewAI's own memory.
"""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

from django.utils import timezone
from markdown_it import MarkdownIt
from markdown_it.token import Token
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from memory.entities import Relation
from memory.errors import InvalidInput, TooLarge
from memory.facts.exports import DETAILS_MARK, FORMAT_VERSION
from memory.jsonl import JsonLine, split_lines
from memory.models import FactType, Retirement
from memory.text import decode, storable_json
from memory.times import parse_time

MARKDOWN = (".md", ".markdown")
SUFFIXES = (".jsonl", ".json", ".ndjson", *MARKDOWN)
MAX_MEGABYTES = 200
FRONT_MATTER = re.compile(r"\A---\r?\n.*?\n---(?=\r?\n)", re.DOTALL)

CREWAI_TABLE = "memories"
CREWAI_COLUMNS = [
    "id",
    "content",
    "scope",
    "categories_str",
    "metadata_str",
    "importance",
    "created_at",
    "source",
    "private",
]
OFFSET = re.compile(r"(?:Z|[+-]\d\d:\d\d)$")

Time = Annotated[datetime, BeforeValidator(lambda value: parse_time(str(value)))]
Labels = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Lenient(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, row: Any) -> Any:
        if not isinstance(row, dict):
            return row
        return {name.strip().lower(): value for name, value in row.items() if value not in (None, "")}


class StatedRecord(Lenient):
    at: Time
    session: str = ""
    message: UUID | None = None


class Record(Lenient):
    format: int = FORMAT_VERSION
    kind: Annotated[Literal["fact", "block"], BeforeValidator(lambda kind: str(kind).lower())] = "fact"
    text: str = Field(validation_alias=AliasChoices("text", "content"))
    label: str = ""
    id: str = ""
    key: str = ""
    scope: str = "/"
    type: str = FactType.PROFILE
    categories: Labels = []
    entities: Labels = []
    entity_type: str = ""
    relations: list[Relation] = []
    about: str = ""
    is_past: bool = False
    quote: str = ""
    importance: float = 0.5
    pinned: bool = False
    valid_from: Time | None = Field(None, validation_alias=AliasChoices("valid_from", "at", "created_at"))
    valid_until: Time | None = None
    superseded_by: str = ""
    expires_at: Time | None = None
    retired_at: Time | None = None
    retired_as: Retirement = Retirement.MANUAL
    merged_into: str = ""
    source_id: str = Field("", max_length=200)
    mentions: list[StatedRecord] = []


@dataclass(frozen=True)
class FileEntry:
    """What stands at one place in a file: a record, an error, or neither for one that is left out."""

    place: str
    record: Record | None = None
    error: str = ""


@dataclass
class MarkdownItem:
    line: int
    row: dict[str, Any]
    is_struck: bool = False
    details: str = ""


def read_records(path: Path, *, source: str | None = None) -> list[FileEntry]:
    """A file, a folder of files, or a CrewAI memory folder, of which `source` picks the private records to take."""
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises if the path cannot be looked at.
        return list(_read_file(path))
    if store := _find_crewai_table(path):
        return list(_read_crewai_table(store, source=source))
    files = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in SUFFIXES and file.is_file()]
    files = [file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)]
    if not files:
        raise InvalidInput(f"{path} holds neither a CrewAI memory (memories.lance) nor any .jsonl or .md file.")
    return [entry for file in files for entry in _read_one_of_many(file, str(file.relative_to(path)))]


def read_markdown(text: str) -> Iterator[FileEntry]:
    """Each paragraph or list item is a fact, and a heading that starts with / is their scope."""
    for item in _markdown_items(FRONT_MATTER.sub(lambda header: "\n" * header[0].count("\n"), text)):
        place = f"line {item.line}"
        try:
            row = item.row | (JsonLine(item.line, item.details).parse() if item.details else {})
        except InvalidInput:
            yield FileEntry(place, error="The crewkeep comment after it is damaged. Mend or remove the comment.")
            continue
        if item.is_struck and row.get("state", "active") == "active":
            row["retired_at"] = timezone.now().isoformat()
        if row["text"]:
            yield _read_entry(place, row)
        else:
            yield FileEntry(place, error="Tables and code are not read. Use a list.")


def _read_one_of_many(file: Path, name: str) -> list[FileEntry]:
    try:
        return [FileEntry(f"{name}, {entry.place}", entry.record, entry.error) for entry in _read_file(file)]
    except InvalidInput as error:
        return [FileEntry(name, error=str(error))]


def _read_file(path: Path) -> Iterator[FileEntry]:
    try:
        if path.stat().st_size > MAX_MEGABYTES * 2**20:
            raise TooLarge(f"{path} is larger than {MAX_MEGABYTES} MB. Split it.")
        text = decode(path.read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    if path.suffix.lower() in MARKDOWN or text.lstrip().startswith("# Memory"):
        return read_markdown(text)
    return _read_array(text) or _read_lines(text)


def _read_array(text: str) -> Iterator[FileEntry] | None:
    """What `export_memory --json` prints."""
    try:
        rows = json.loads(text) if text.lstrip().startswith("[") else None
    except (ValueError, RecursionError):
        return None
    return None if rows is None else (_read_entry(f"item {number}", row) for number, row in enumerate(rows, start=1))


def _read_lines(text: str) -> Iterator[FileEntry]:
    for line in split_lines(text):
        try:
            yield _read_entry(f"line {line.number}", line.parse())
        except InvalidInput as error:
            yield FileEntry(f"line {line.number}", error=str(error))


def _read_entry(place: str, row: Any) -> FileEntry:
    try:
        record = Record.model_validate(storable_json(row))
    except ValidationError as error:
        first = error.errors()[0]
        return FileEntry(place, error=f"{'.'.join(map(str, first['loc'])) or 'The record'}: {first['msg']}.")
    except InvalidInput as error:
        return FileEntry(place, error=str(error))
    except RecursionError:
        return FileEntry(place, error="It is nested too deeply.")
    if record.format > FORMAT_VERSION:
        return FileEntry(place, error=f"It is in format {record.format}, which needs a newer Crewkeep.")
    return FileEntry(place, record)


def _markdown_items(text: str) -> list[MarkdownItem]:
    items: list[MarkdownItem] = []
    scope = "/"
    tokens = MarkdownIt().enable(["strikethrough", "table"]).parse(text)
    for opening, token in pairwise([Token("start", "", 0), *tokens]):
        line = token.map[0] + 1 if token.map else 0
        if opening.type == "heading_open":
            heading = _plain_text(token)
            scope = heading if heading.startswith("/") else "/"
        elif opening.type == "paragraph_open" and _plain_text(token):
            is_struck = token.content.startswith("~~") and token.content.endswith("~~")
            items.append(MarkdownItem(line, {"text": _plain_text(token), "scope": scope}, is_struck))
        elif token.type == "html_block" and items and token.content.strip().startswith(DETAILS_MARK):
            items[-1].details = token.content.strip().removeprefix(DETAILS_MARK).removesuffix("-->")
        elif token.type in ("table_open", "fence", "code_block"):
            items.append(MarkdownItem(line, {"text": ""}))
    return items


def _plain_text(inline: Token) -> str:
    pieces = ("\n" if child.type.endswith("break") else child.content for child in inline.children or ())
    return "".join(pieces).strip()


def _find_crewai_table(folder: Path) -> Path | None:
    """People name the table's folder, the memory folder around it, or CREWAI_STORAGE_DIR around that."""
    tables = (folder, folder / f"{CREWAI_TABLE}.lance", folder / "memory" / f"{CREWAI_TABLE}.lance")
    return next((table.resolve() for table in tables if table.suffix == ".lance" and table.is_dir()), None)


def _read_crewai_table(table: Path, *, source: str | None) -> Iterator[FileEntry]:
    """The table is not changed, and its vectors are left behind."""
    import lancedb

    try:
        rows = (
            lancedb.connect(table.parent).open_table(table.stem).search().select(CREWAI_COLUMNS).limit(None).to_list()
        )
    except (OSError, RuntimeError, ValueError) as error:
        raise InvalidInput(f"{table} cannot be read as a CrewAI memory: {str(error)[:200]}") from None
    for row in rows:
        place = f"record {row['id']}"
        if row["private"] and (row["source"] or "") != source:
            yield FileEntry(place)
            continue
        try:
            yield _read_entry(place, _from_crewai_row(row))
        except (ValueError, AttributeError):
            yield FileEntry(place, error="Its categories or metadata are damaged.")


def _from_crewai_row(row: dict[str, Any]) -> dict[str, Any]:
    created_at = row["created_at"]
    entities = json.loads(row["metadata_str"] or "{}").get("entities")
    return {
        "text": row["content"],
        "scope": row["scope"],
        "type": FactType.EPISODE,
        "categories": json.loads(row["categories_str"] or "[]"),
        # Metadata is free-form, so this name may mean something else there.
        "entities": [name for name in entities if isinstance(name, str)] if isinstance(entities, list) else [],
        "importance": row["importance"],
        # CrewAI writes UTC without saying so.
        "valid_from": f"{created_at}Z" if created_at and not OFFSET.search(created_at) else created_at,
        "source_id": row["id"],
    }
