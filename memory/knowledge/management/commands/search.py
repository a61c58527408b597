import time
from collections.abc import Callable
from functools import partial
from typing import Any

from django.core.management.base import CommandParser

from memory.errors import InvalidInput
from memory.jsonl import Line, read_lines
from memory.knowledge.retrieval import Hit, search
from memory.management.base import CrewkeepCommand, to_json
from memory.times import parse_day
from memory.users import get_user

Search = Callable[[str], list[Hit]]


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
        user = None if options["user"] is None else get_user(options["user"])
        find = partial(search, user=user, limit=options["limit"], as_of=options["as_of"])
        self.errors: list[str] = []
        if options["batch"] is None:
            return find(options["query"])
        for line in read_lines(options["batch"]):
            self.stdout.write(to_json(self.answer(line, find)))
        return None

    def answer(self, line: Line, find: Search) -> dict[str, Any]:
        """A bad line still gets its line of output, so that questions and results stay aligned."""
        try:
            question = line.parse().get("question")
            if not isinstance(question, str) or not question.strip():
                raise InvalidInput(f'Line {line.number} has no "question" text.')
            started = time.perf_counter()
            return {"results": find(question), "ms": round((time.perf_counter() - started) * 1000, 2)}
        except InvalidInput as error:
            self.errors.append(str(error))
            return {"results": [], "ms": 0, "error": str(error)}

    def show(self, result: list[Hit]) -> None:
        if not result:
            self.say("No clause matches. `crewkeep documents list` shows what is loaded.")
        for rank, hit in enumerate(result, start=1):
            page = f", page {hit.page}" if hit.page else ""
            self.say(f"{rank}. {hit.document} v{hit.version}, {hit.clause}{page}", style="bold")
            if hit.path:
                self.say(" > ".join(hit.path), style="dim")
            self.say(f"{hit.excerpt}\n")

    def failure(self, result: Any) -> str | None:
        if len(self.errors) > 1:
            return f"{self.errors[0]} {len(self.errors) - 1} more lines failed too."
        return self.errors[0] if self.errors else None
