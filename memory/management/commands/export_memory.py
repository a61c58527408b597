from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from memory.errors import InvalidInput
from memory.facts.exports import Row, as_json_lines, as_markdown, export_rows
from memory.management.base import CrewkeepCommand
from memory.management.options import add_owner_arguments, read_owner
from memory.text import printable

FORMATS = {"jsonl": as_json_lines, "markdown": as_markdown}


@dataclass(frozen=True)
class Exported:
    path: Path
    exported: int


class Command(CrewkeepCommand):
    help = "Write out a user's facts, with their history, and core blocks."

    def add_arguments(self, parser: CommandParser) -> None:
        add_owner_arguments(parser)
        parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="Default: standard output.")
        parser.add_argument("--format", choices=FORMATS, help="Default: markdown for a .md file, and otherwise jsonl.")

    def run(self, *, output: Path | None, format: str | None, **options: Any) -> Exported | list[Row] | None:
        rows = list(export_rows(**read_owner(options, create=False)))
        is_markdown = output and output.suffix.lower() in (".md", ".markdown")
        lines = FORMATS[format or ("markdown" if is_markdown else "jsonl")](rows)
        if output:
            write_file(output, lines)
            return Exported(output, len(rows))
        if options["json"]:
            return rows
        for line in lines:
            self.stdout.write(f"{printable(line) if self.stdout.isatty() else line}\n")
        return None

    def show(self, result: Exported) -> None:
        self.say(f"Memories written to {result.path}: {result.exported:,}.")


def write_file(path: Path, lines: Iterable[str]) -> None:
    try:
        path.touch(mode=0o600)  # It is personal data.
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}.") from None
