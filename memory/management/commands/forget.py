from typing import Any

from django.core.management.base import CommandParser

from memory.facts.forgetting import Forgotten, forget
from memory.management.base import CrewkeepCommand
from memory.management.owners import add_owner_arguments, read_owner


class Command(CrewkeepCommand):
    help = "Delete memories for good, with their history, the messages that stated them and their logged copies."

    def add_arguments(self, parser: CommandParser) -> None:
        add_owner_arguments(parser)
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("--id", help="One fact, message or summary, as `recall` names it.")
        what.add_argument("--scope", help="The facts in this scope and below it.")
        what.add_argument("--older-than", type=float, metavar="DAYS", help="The facts last stated before then.")
        messages = parser.add_mutually_exclusive_group()
        messages.add_argument("--keep-messages", action="store_true", help="Leave the messages that stated the facts.")
        messages.add_argument("--conversations", action="store_true", help="With --older-than: every message that old.")

    def run(self, **options: Any) -> Forgotten:
        return forget(
            **read_owner(options, create=False),
            id=options["id"],
            scope=options["scope"],
            older_than_days=options["older_than"],
            keep_messages=options["keep_messages"],
            conversations=options["conversations"],
        )

    def show(self, result: Forgotten) -> None:
        self.say(f"Forgotten. Facts: {result.facts:,}. Messages: {result.messages:,}. Summaries: {result.summaries:,}.")
