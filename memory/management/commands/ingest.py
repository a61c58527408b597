from collections import Counter
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from memory.errors import InvalidInput
from memory.knowledge.drafts import UploadOutcome
from memory.knowledge.folders import find_sources, ingest_source
from memory.management.base import CrewkeepCommand
from memory.management.progress import embedding_progress
from memory.times import parse_day
from memory.users import OPERATOR


class Command(CrewkeepCommand):
    help = "Load policy documents. A name that is already there gets a new version."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="A file, or a folder to walk.")
        parser.add_argument("--collection", default="", help="The collection for new documents (default: general).")
        parser.add_argument("--name", default="", help="The document's name (default: the file's name).")
        parser.add_argument(
            "--effective", type=parse_day, metavar="DATE", help="When it takes effect (default: today)."
        )

    def run(self, **options: Any) -> list[UploadOutcome]:
        name, sources = options["name"], find_sources(options["paths"])
        if name and len(sources) > 1:
            raise InvalidInput(f"--name names one document, but there are {len(sources)} files. Give one at a time.")
        outcomes = []
        with embedding_progress(self.error_console) as progress:
            for source in progress.track(sources, description="Files"):
                outcomes += ingest_source(
                    source,
                    user=OPERATOR,
                    name=name,
                    collection=options["collection"],
                    effective_on=options["effective"],
                )
        self.report_warnings(outcomes)
        return outcomes

    def report_warnings(self, outcomes: list[UploadOutcome]) -> None:
        documents: dict[str, list[str]] = {}
        for outcome in outcomes:
            for warning in outcome.warnings:
                documents.setdefault(warning, []).append(outcome.document)
        for warning, (first, *others) in documents.items():
            self.warn(f"{first} and {len(others)} more: {warning}" if others else f"{first}: {warning}")

    def show(self, result: list[UploadOutcome]) -> None:
        self.table(
            ["Document", "Version", "Status", "Clauses"],
            [(each.document, each.version, each.status, each.clauses or None) for each in result],
        )
        if len(result) > 1:
            self.say(", ".join(f"{n} {status}" for status, n in Counter(each.status for each in result).items()))

    def failure(self, result: list[UploadOutcome]) -> str | None:
        return "\n".join(f"{each.document}: {each.error}" for each in result if each.error) or None
