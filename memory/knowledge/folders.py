"""Turns the files and folders that a person names into files to ingest."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from memory.errors import InvalidInput
from memory.knowledge.drafts import UploadOutcome
from memory.knowledge.ingestion import ingest
from memory.knowledge.prose import normalize_name
from memory.users import Reader

# Hidden files, Office's lock files, and what Windows and macOS hide by other means.
SKIPPED_PREFIXES = (".", "~$")

SKIPPED_NAMES = {"thumbs.db", "desktop.ini", "__macosx"}


@dataclass(frozen=True)
class FileSource:
    path: Path
    problem: str = ""


def ingest_source(
    source: FileSource, *, user: Reader, name: str = "", collection: str = "", effective_on: date | None = None
) -> list[UploadOutcome]:
    path = source.path
    try:
        if source.problem:
            raise InvalidInput(source.problem)
        if path.exists() and not path.is_file():
            raise InvalidInput(f"{path} is not an ordinary file.")
        with path.open("rb") as file:
            return ingest(
                content=file, filename=path.name, user=user, name=name, collection=collection, effective_on=effective_on
            )
    except OSError as error:
        return [UploadOutcome.failure(name or path.name, f"Cannot read {path}: {error.strerror}.")]
    except InvalidInput as error:
        return [UploadOutcome.failure(name or path.name or str(path), str(error))]


def find_sources(paths: Sequence[Path]) -> list[FileSource]:
    """The files to ingest, from the files and folders that a person names."""
    sources: list[FileSource] = []
    walked: dict[str, Path] = {}
    for path in paths:
        if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises if the path cannot be looked at.
            sources.append(FileSource(path))
            continue
        found = list(_walk(path)) or [FileSource(path, "The folder has no files.")]
        for source in found:
            # Two files that merely share a name must not become versions of one document.
            first = walked.setdefault(normalize_name(source.path.name), source.path)
            clash = f"{source.path} has the same name as {first}. Ingest it by itself, with --name."
            sources.append(source if first == source.path else FileSource(source.path, clash))
    return sources


def _walk(folder: Path) -> Iterator[FileSource]:
    errors: list[OSError] = []
    visited = set()
    for parent, folders, files in os.walk(folder, onerror=errors.append, followlinks=True):
        visited.add(os.path.realpath(parent))
        # A link may lead back to a folder above it.
        folders[:] = [name for name in _shown(folders) if os.path.realpath(Path(parent, name)) not in visited]
        yield from (FileSource(Path(parent, name)) for name in _shown(files))
    for error in errors:
        yield FileSource(Path(error.filename), f"Cannot read {error.filename}: {error.strerror}.")


def _shown(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(SKIPPED_PREFIXES) and name.lower() not in SKIPPED_NAMES)
