from argparse import ArgumentParser
from typing import Any

from archive.cold.messages import Restored, restore
from memory.management.base import CrewkeepCommand
from memory.times import parse_day
from memory.users import find_user


class Command(CrewkeepCommand):
    help = "Bring archived messages back to the database, where recall finds them. It is safe to repeat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--from", dest="first", required=True, type=parse_day, metavar="DATE", help="The first day."
        )
        parser.add_argument("--to", dest="last", required=True, type=parse_day, metavar="DATE", help="The last day.")
        parser.add_argument("--user", help="Only this user's messages.")

    def run(self, **options: Any) -> Restored:
        user = None if options["user"] is None else find_user(options["user"])
        return restore(first=options["first"], last=options["last"], user=user)

    def show(self, result: Restored) -> None:
        self.say(f"Messages restored: {result.restored:,}. Already in the database: {result.unchanged:,}.")
