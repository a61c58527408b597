import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.utils import timezone

from memory.errors import InvalidInput
from memory.jsonl import Line, read_lines
from memory.management.base import CrewkeepCommand, to_json
from memory.recall import Filters, Kind, Recollection, recall
from memory.times import parse_time
from memory.users import DEFAULT_USER, get_user

FILTERS = ("scope", "type", "category", "entity", "since", "until")


class Command(CrewkeepCommand):
    help = "Find a user's facts, summaries and past messages that bear on a query."
    # The learning app replaces this with a function that also asks the model.
    recall = staticmethod(recall)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("query", nargs="?")
        parser.add_argument("--batch", metavar="FILE", help="JSON Lines of {question, user}, instead of a query.")
        parser.add_argument("--user", default=DEFAULT_USER, help="Whose memory (default: %(default)s).")
        parser.add_argument("--team", default="", metavar="CREW", help="Also search this crew's team memory.")
        parser.add_argument("--kind", action="append", choices=[*map(str, Kind)], help="Repeatable (default: all).")
        parser.add_argument("--limit", type=int, default=10)
        parser.add_argument("--as-of", type=parse_time, metavar="TIME", help="Recall what held at that time.")
        parser.add_argument("--scope", default="", help="Only facts in this scope or below it.")
        parser.add_argument("--type", default="", help="Only facts of this type.")
        parser.add_argument("--category", default="", help="Only facts in this category.")
        parser.add_argument("--entity", default="", help="Only facts about this entity.")
        parser.add_argument("--since", type=parse_time, metavar="TIME", help="Only what was said at or after this.")
        parser.add_argument("--until", type=parse_time, metavar="TIME", help="Only what was said before this.")
        parser.add_argument("--explain", action="store_true", help="Show the parts of each score.")

    def run(self, *, query: str | None, batch: str | None, user: str, **options: Any) -> list[Recollection] | None:
        search = partial(
            self.recall,
            kinds=options["kind"],
            limit=options["limit"],
            as_of=options["as_of"],
            team=options["team"],
            filters=Filters(**{name: options[name] for name in FILTERS}),
        )
        if query is not None and batch is None:
            return search(user=get_user(user), query=query)
        if batch is not None and query is None:
            self.run_batch(batch, search, default_user=user)
            return None
        raise InvalidInput("Give either a query or --batch FILE.")

    def run_batch(self, path: str, search: Callable[..., list[Recollection]], *, default_user: str) -> None:
        """A broken line still gets a line of output, so that answers stay beside their questions."""
        user_named = lru_cache(maxsize=1000)(get_user)
        broken = []
        for line in read_lines(path):
            start = time.perf_counter()
            try:
                question, name = read_question(line)
                answer: dict[str, Any] = {"results": search(user=user_named(name or default_user), query=question)}
            except InvalidInput as error:
                answer = {"results": [], "error": str(error)}
                broken.append(f"line {line.number}: {error}")
            self.stdout.write(to_json(answer | {"ms": round(1000 * (time.perf_counter() - start), 2)}))
        if broken:
            raise CommandError(f"Questions not answered: {len(broken):,}, starting with {broken[0]}")

    def show(self, result: list[Recollection]) -> None:
        if not result:
            self.say("Nothing was found.")
        for hit in result:
            self.say(f"{hit.speaker}: {hit.text}" if hit.speaker else hit.text)
            kind = f"team {hit.kind}" if hit.is_team else hit.kind
            said = timezone.localtime(hit.created_at)
            self.say(
                f"  {kind}, {said:%Y-%m-%d}, {hit.scope or hit.session}, score {hit.score:.2f}, id {hit.id}",
                style="dim",
            )
            if self.options["explain"]:
                self.say(
                    "  " + " + ".join(f"{name} {part:.2f}" for name, part in vars(hit.parts).items() if part),
                    style="dim",
                )


def read_question(line: Line) -> tuple[str, str]:
    row = {name.strip().lower(): value for name, value in line.parse().items()}
    question, user = row.get("question"), row.get("user", "")
    if not isinstance(question, str) or not isinstance(user, str | int):
        raise InvalidInput('Each line needs a "question" and a "user" as text.')
    return question, str(user)
