from argparse import ArgumentParser
from typing import Any

from archive.erasure.jobs import Receipt, erase_user
from memory.errors import InvalidInput
from memory.management.base import CrewkeepCommand


class Command(CrewkeepCommand):
    help = "Remove a person from every store, for good. If it is interrupted, run it again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user", metavar="USER")
        parser.add_argument("--yes", action="store_true", help="Confirm that it cannot be undone.")

    def run(self, **options: Any) -> Receipt:
        if not options["yes"]:
            raise InvalidInput(f"This deletes everything of {options['user']!r} for good. Add --yes to go ahead.")
        return erase_user(name=options["user"])

    def show(self, result: Receipt) -> None:
        self.say(f"Erased {result.user}. Receipt {result.receipt}.")
        self.table(
            ["What", "Count"], [(name.replace("_", " "), f"{count:,}") for name, count in result.removed.items()]
        )
        for remnant in result.remaining:
            self.say(remnant, style="yellow")
        self.say("Older backups hold the data until they rotate out. Restoring one applies this erasure again.")
