from typing import Any

from django.core.management.base import CommandParser

from memory.knowledge.access import find_document
from memory.knowledge.versions import find_version
from memory.management.base import CrewkeepCommand
from memory.times import parse_day
from memory.users import OPERATOR


class Command(CrewkeepCommand):
    help = "Print a document's clauses in reading order."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("document", metavar="DOCUMENT")
        which = parser.add_mutually_exclusive_group()
        which.add_argument("number", nargs="?", type=int, metavar="VERSION", help="Default: the one in force.")
        which.add_argument("--as-of", type=parse_day, metavar="DATE", help="Use the version in force on that day.")

    def run(self, **options: Any) -> list[dict[str, Any]]:
        document = find_document(name=options["document"], user=OPERATOR)
        version = find_version(document=document, number=options["number"], as_of=options["as_of"])
        return [
            {
                "document": document.name,
                "version": version.number,
                "clause": clause.label,
                "path": clause.path,
                "page": clause.page,
                "text": clause.text,
                "ocr": clause.ocr,
            }
            for clause in version.clauses.all()
        ]

    def show(self, result: list[dict[str, Any]]) -> None:
        for row in result:
            page = f" (page {row['page']})" if row["page"] else ""
            self.say(" > ".join([*row["path"], row["clause"]]) + page + " (read by OCR)" * row["ocr"], style="bold")
            self.say(f"{row['text']}\n")
