from typing import Any

from django.core.management.base import CommandParser

from memory.chats.imports import ImportedChats, import_chats
from memory.jsonl import read_lines
from memory.management.base import CrewkeepCommand


class Command(CrewkeepCommand):
    help = "Import chat messages. Safe to repeat."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="JSON Lines of {user, session, id, role, name, created_at, content}.")

    def run(self, *, file: str, **options: Any) -> ImportedChats:
        return import_chats(self.track(read_lines(file), "Importing"))

    def show(self, result: ImportedChats) -> None:
        self.say(f"Messages imported: {result.imported:,}. Already there: {result.unchanged:,}.")
        if result.forgotten:
            self.say(f"Left out, because they have been forgotten: {result.forgotten:,}.")
        self.warn_of_errors([broken.error for broken in result.errors])

    def failure(self, result: ImportedChats) -> str | None:
        if not result.errors:
            return None
        return (
            f"Lines not imported: {len(result.errors):,}, starting with line {result.errors[0].line}. "
            "The others are kept. Mend the file and import it again."
        )
