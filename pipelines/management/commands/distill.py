from typing import Any

from django.core.management.base import CommandParser

from memory.errors import InvalidInput
from memory.facts.distillation import DistillationReport, Undone, undo
from memory.management.base import CrewkeepCommand
from memory.users import find_user
from pipelines.learning.distillation import distill

LATEST = 0


class Command(CrewkeepCommand):
    help = "Merge duplicate facts, retire expired and unused ones and, with a chat model, condense related ones."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--user", help="Only this user's memory (default: everybody's).")
        parser.add_argument("--dry-run", action="store_true", help="Report what would change, and change nothing.")
        parser.add_argument(
            "--undo", nargs="?", type=int, const=LATEST, metavar="ID", help="Reverse one (default: the latest)."
        )

    def run(self, *, user: str | None, dry_run: bool, **options: Any) -> DistillationReport | Undone:
        if options["undo"] is None:
            return distill(user=None if user is None else find_user(user), dry_run=dry_run)
        if user is not None or dry_run:
            raise InvalidInput("--undo reverses a whole distillation, so it takes neither --user nor --dry-run.")
        return undo(distillation_id=None if options["undo"] == LATEST else options["undo"])

    def show(self, result: DistillationReport | Undone) -> None:
        if isinstance(result, Undone):
            self.say(
                f"Facts restored: {result.restored:,}. Left as they are, having changed since: {result.skipped:,}."
            )
            return
        if not result.changes:
            self.say("There is nothing to distil.")
            return
        rows = [(change.owner, change.action, "\n".join(change.texts), change.into) for change in result.changes]
        self.table(["Memory of", "Retired as", "Facts", "Into"], rows)
        self.say(
            f"Merged: {result.merged:,}. Expired: {result.expired:,}. "
            f"Unused: {result.unused:,}. Condensed: {result.condensed:,}."
        )
        self.say("Nothing was changed." if result.dry_run else f"To reverse it: crewkeep distill --undo {result.id}")

    def failure(self, result: DistillationReport | Undone) -> str | None:
        return " ".join(result.errors) if isinstance(result, DistillationReport) else None
