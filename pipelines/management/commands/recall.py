from functools import lru_cache, partial
from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from memory.errors import InvalidInput
from memory.management.base import CrewkeepCommand
from memory.management.options import answer_questions
from memory.recall.index import Filters
from memory.recall.recollections import Kind, Recollection
from memory.times import parse_time
from memory.users import DEFAULT_USER, get_user
from pipelines.learning.deep_recall import recall_deeply

FILTERS = ("scope", "type", "category", "entity", "since", "until")


class Command(CrewkeepCommand):
    help = "Find a user's facts, summaries and past messages that bear on a query."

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
            recall_deeply,
            kinds=options["kind"],
            limit=options["limit"],
            as_of=options["as_of"],
            team=options["team"],
            filters=Filters(**{name: options[name] for name in FILTERS}),
        )
        user_named = lru_cache(maxsize=1000)(get_user)

        def find(question: str, row: dict[str, Any]) -> list[Recollection]:
            return search(user=user_named(name_in(row) or user), query=question)

        if query is not None and batch is None:
            return find(query, {})
        if batch is not None and query is None:
            answer_questions(batch, find, output=self.stdout)
            return None
        raise InvalidInput("Give either a query or --batch FILE.")

    def show(self, result: list[Recollection]) -> None:
        if not result:
            self.say("Nothing was found.")
        for hit in result:
            self.say(f"{hit.speaker}: {hit.text}" if hit.speaker else hit.text)
            kind = f"team {hit.kind}" if hit.is_team else hit.kind
            if hit.outdated:
                kind = f"outdated {kind}"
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


def name_in(row: dict[str, Any]) -> str:
    name = row.get("user", "")
    if type(name) not in (str, int):
        raise InvalidInput('The "user" must be text or a whole number.')
    return str(name)
