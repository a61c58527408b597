from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.core.management.base import CommandParser
from django.utils.text import Truncator

from memory.facts.forgetting import Forgotten, ForgottenItem, forget
from memory.management.base import CrewkeepCommand
from memory.management.options import add_owner_arguments, read_owner

OPTIONS = ("id", "scope", "session", "keep_messages", "conversations", "delete_withheld", "dry_run")


class Command(CrewkeepCommand):
    help = "Delete memories for good, with their history, the messages that stated them and what was made from them."

    def add_arguments(self, parser: CommandParser) -> None:
        add_owner_arguments(parser)
        what = parser.add_mutually_exclusive_group(required=True)
        what.add_argument("--id", help="One fact, message or summary, as `recall` names it.")
        what.add_argument("--scope", help="The facts in this scope and below it.")
        what.add_argument("--older-than", type=float, metavar="DAYS", help="The facts last stated before then.")
        what.add_argument("--session", help="One whole conversation.")
        messages = parser.add_mutually_exclusive_group()
        messages.add_argument("--keep-messages", action="store_true", help="Delete no message.")
        messages.add_argument("--conversations", action="store_true", help="With --older-than: every message that old.")
        parser.add_argument(
            "--delete-withheld", action="store_true", help="Also delete what would only be kept from models."
        )
        parser.add_argument("--dry-run", action="store_true", help="List what would go, and change nothing.")

    def run(self, **options: Any) -> Forgotten:
        chosen = {name: options[name] for name in OPTIONS}
        return forget(**read_owner(options, create=False), older_than_days=options["older_than"], **chosen)

    def show(self, result: Forgotten) -> None:
        if result.dry_run:
            self.show_list("Would be deleted", result.removed)
            self.show_list("Would stay readable, and be kept from models", result.withheld)
            self.say("Nothing was changed.")
            return
        self.say(f"Forgotten. Facts: {result.facts:,}. Messages: {result.messages:,}. Summaries: {result.summaries:,}.")
        for heading, items in (("Deleted", result.removed), ("Still readable, and kept from models", result.withheld)):
            if counts := Counter(item.kind for item in items):
                self.say(f"{heading}, by kind: {', '.join(f'{kind} {count:,}' for kind, count in counts.items())}.")

    def show_list(self, heading: str, items: Sequence[ForgottenItem]) -> None:
        self.say(f"{heading}: {len(items):,}", style="bold")
        if items:
            rows = [(item.kind, item.id, Truncator(" ".join(item.text[:500].split())).chars(120)) for item in items]
            self.table(["Kind", "Id", "Text"], rows)
