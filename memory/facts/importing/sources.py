"""Tells what a path holds, and reads its records."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from memory.errors import InvalidInput, TooLarge
from memory.facts.importing.crewai_store import find_store, read_store
from memory.facts.importing.markdown import read_markdown
from memory.facts.importing.records import Entry, read_entry
from memory.jsonl import split_lines
from memory.text import decode

MARKDOWN = (".md", ".markdown")
SUFFIXES = (".jsonl", ".json", ".ndjson", *MARKDOWN)
MAX_MEGABYTES = 200


def read_records(path: Path, *, source: str | None = None) -> list[Entry]:
    """A file, a folder of files, or a CrewAI memory folder, of which `source` picks the private records to take."""
    if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises if the path cannot be looked at.
        return list(_read_file(path))
    if store := find_store(path):
        return list(read_store(store, source=source))
    files = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in SUFFIXES and file.is_file()]
    files = [file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)]
    if not files:
        raise InvalidInput(f"{path} holds neither a CrewAI memory (memories.lance) nor any .jsonl or .md file.")
    return [entry for file in files for entry in _read_one_of_many(file, str(file.relative_to(path)))]


def _read_one_of_many(file: Path, name: str) -> list[Entry]:
    try:
        return [Entry(f"{name}, {entry.place}", entry.record, entry.error) for entry in _read_file(file)]
    except InvalidInput as error:
        return [Entry(name, error=str(error))]


def _read_file(path: Path) -> Iterator[Entry]:
    try:
        if path.stat().st_size > MAX_MEGABYTES * 2**20:
            raise TooLarge(f"{path} is larger than {MAX_MEGABYTES} MB. Split it.")
        text = decode(path.read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    if path.suffix.lower() in MARKDOWN or text.lstrip().startswith("# Memory"):
        return read_markdown(text)
    return _read_array(text) or _read_lines(text)


def _read_array(text: str) -> Iterator[Entry] | None:
    """What `export_memory --json` prints."""
    try:
        rows = json.loads(text) if text.lstrip().startswith("[") else None
    except (ValueError, RecursionError):
        return None
    return None if rows is None else (read_entry(f"item {number}", row) for number, row in enumerate(rows, start=1))


def _read_lines(text: str) -> Iterator[Entry]:
    for line in split_lines(text):
        try:
            yield read_entry(f"line {line.number}", line.parse())
        except InvalidInput as error:
            yield Entry(f"line {line.number}", error=str(error))
