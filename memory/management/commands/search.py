from functools import partial
from typing import Any

from django.core.management.base import CommandParser

from memory.knowledge.retrieval import Hit, search
from memory.management.base import CrewkeepCommand
from memory.management.options import answer_questions
from memory.times import parse_day
from memory.users import OPERATOR, get_user


class Command(CrewkeepCommand):
    help = "Find the clauses that best match a query."

    def add_arguments(self, parser: CommandParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("query", nargs="?", metavar="QUERY")
        source.add_argument("--batch", metavar="FILE", help='JSON Lines with a "question" each; prints a line each.')
        parser.add_argument("--limit", type=int, default=10, help="How many clauses (default: 10).")
        parser.add_argument("--as-of", type=parse_day, metavar="DATE", help="Search the versions in force on that day.")
        parser.add_argument("--user", help="Search only what this user may read (default: everything).")

    def run(self, **options: Any) -> list[Hit] | None:
        user = OPERATOR if options["user"] is None else get_user(options["user"])
        find = partial(search, user=user, limit=options["limit"], as_of=options["as_of"])
        if options["batch"] is None:
            return find(options["query"])
        answer_questions(options["batch"], lambda question, _: find(question), output=self.stdout)
        return None

    def show(self, result: list[Hit]) -> None:
        if not result:
            day = self.options["as_of"]
            which = f"in force on {day} " if day else ""
            self.say(f"No clause {which}matches. `crewkeep documents list` shows what is loaded, and from when.")
        for rank, hit in enumerate(result, start=1):
            page = f", page {hit.page}" if hit.page else ""
            ocr = " (read by OCR)" if hit.ocr else ""
            self.say(f"{rank}. {hit.document} v{hit.version}, {hit.clause}{page}{ocr}", style="bold")
            if hit.path:
                self.say(" > ".join(hit.path), style="dim")
            self.say(f"{hit.excerpt}\n")
