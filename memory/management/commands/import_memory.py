from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from memory.facts.imports import ImportedFacts, import_memory
from memory.facts.records import read_records
from memory.management.base import CrewkeepCommand
from memory.management.options import add_owner_arguments, read_owner


class Command(CrewkeepCommand):
    help = "Import facts and core blocks. Safe to repeat."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "path", type=Path, help="JSON Lines, Markdown, a folder of those, or a CrewAI memory folder."
        )
        add_owner_arguments(parser)
        parser.add_argument("--source", help="Whose private CrewAI records to take too (default: the user's name).")

    def run(self, *, path: Path, source: str | None, **options: Any) -> ImportedFacts:
        entries = read_records(path, source=options["user"] if source is None else source)
        track = partial(self.track, description="Importing")
        return import_memory(**read_owner(options, create=True), entries=entries, track=track)

    def show(self, result: ImportedFacts) -> None:
        self.say(f"Memories imported: {result.imported:,}. Already there: {result.unchanged:,}.")
        if result.left_out:
            self.warn(f"Left out as private to another source: {result.left_out:,}. --source names whose to take.")
        self.warn_of_errors([f"{problem.place}: {problem.error}" for problem in result.errors])

    def failure(self, result: ImportedFacts) -> str | None:
        if not result.errors:
            return None
        return f"Not imported: {len(result.errors):,}, starting with {result.errors[0].place}. The rest is kept."
