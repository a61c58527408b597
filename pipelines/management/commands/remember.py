from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from memory.entities import Relation
from memory.facts.editing import get_fact
from memory.facts.exports import Description, describe
from memory.facts.remembering import remember_for_team
from memory.management.base import CrewkeepCommand
from memory.management.options import add_owner_arguments, read_owner
from memory.models import FactType
from memory.times import parse_time
from pipelines.learning.remembering import remember

DETAILS = ("key", "scope", "type", "categories", "entities", "entity_type", "importance", "pinned", "at", "expires_at")


class Command(CrewkeepCommand):
    help = "Keep a fact about a user, or for a crew's team."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("text", nargs="?", default="", help="One short statement. A relation needs none.")
        parser.add_argument(
            "--relation",
            nargs=3,
            action="append",
            default=[],
            metavar=("SUBJECT", "PREDICATE", "OBJECT"),
            help='Such as Tom manages Apollo. "I" is the user, and the predicate "is also called" gives an alias.',
        )
        add_owner_arguments(parser)
        parser.add_argument("--key", help="It replaces the fact that holds this key in its scope.")
        parser.add_argument("--scope", help="A path such as /projects/apollo.")
        parser.add_argument("--at", type=parse_time, metavar="TIME", help="From when it holds (default: now).")
        parser.add_argument("--expires", dest="expires_at", type=parse_time, metavar="TIME", help="When it lapses.")
        parser.add_argument("--type", help=f"One of {', '.join(FactType.values)}.")
        parser.add_argument("--category", dest="categories", action="append", metavar="NAME", help="Repeatable.")
        parser.add_argument("--entity", dest="entities", action="append", metavar="NAME", help="What it is about.")
        parser.add_argument("--entity-type", metavar="TYPE", help="One of CREWKEEP_ENTITY_TYPES.")
        parser.add_argument("--importance", type=float, help="From 0 to 1 (default: 0.5).")
        parser.add_argument(
            "--pin", dest="pinned", action="store_const", const=True, help="Keep it out of distillation."
        )
        parser.add_argument("--supersedes", action="append", default=[], metavar="ID", help="A fact that it replaces.")

    def run(self, *, text: str, supersedes: list[str], **options: Any) -> Description:
        owner = read_owner(options, create=True)
        details = {name: options[name] for name in DETAILS if options[name] is not None}
        if options["relation"]:
            details["relations"] = [Relation(*parts) for parts in options["relation"]]
        if supersedes:
            details["supersedes"] = [get_fact(**owner, fact_id=fact_id) for fact_id in supersedes]
        if user := owner["user"]:
            return describe(remember(user=user, text=text, **details))
        return describe(remember_for_team(team=owner["team"], text=text, **details))

    def show(self, result: Description) -> None:
        self.say(f"{'Already known' if len(result.mentions) > 1 else 'Remembered'}: {result.text}")
        if result.valid_until:
            self.say(f"A later fact replaces it from {timezone.localdate(result.valid_until)}.")
        for fact_id in self.options["supersedes"]:
            self.say(f"It replaces {fact_id}.")
        self.say(f"id {result.id}", style="dim")
