from argparse import ArgumentParser
from typing import Any

from archive.archiving import Archived, adopt, archive
from archive.cold.reconciliation import Adopted, Verified, verify
from memory.management.base import CrewkeepCommand

Result = Archived | Verified | Adopted


class Command(CrewkeepCommand):
    help = "Copy new messages to the archive, and move old messages, traces and journals out of the database."

    def add_arguments(self, parser: ArgumentParser) -> None:
        mode = parser.add_mutually_exclusive_group()
        mode.add_argument("--dry-run", action="store_true", help="Count what is due, and change nothing.")
        mode.add_argument("--verify", action="store_true", help="Look for missing and damaged objects.")
        mode.add_argument("--adopt", action="store_true", help="Make the database's catalogue match storage.")

    def run(self, **options: Any) -> Result:
        if options["verify"]:
            return verify(track=lambda keys: self.track(keys, "Verifying"))
        return adopt() if options["adopt"] else archive(dry_run=options["dry_run"], wait=True)

    def show(self, result: Result) -> None:
        match result:
            case Verified():
                self.say(f"Sound objects: {result.verified:,}")
                for finding in result.problems:
                    self.say(f"{finding.key} is {finding.problem}. {finding.advice}", style="red")
            case Adopted():
                self.say(f"Objects adopted: {result.adopted:,}. Missing objects given up: {result.dropped:,}.")
            case Archived():
                rows = {
                    "Messages copied to the archive": result.archived,
                    "Messages removed from the database": result.removed,
                    "Agent traces moved": result.traces,
                    "Run journals moved": result.journals,
                    "Archive objects expired": result.expired,
                    "Small objects joined to others": result.compacted,
                }
                heading = "Due" if self.options["dry_run"] else "Done"
                self.table(["Step", heading], [(name, f"{count:,}") for name, count in rows.items()])

    def failure(self, result: Result) -> str | None:
        if isinstance(result, Verified) and result.problems:
            return f"Archive objects with a problem: {len(result.problems):,}."
        if isinstance(result, Adopted) and result.unreadable:
            return f"These objects cannot be read, and were left in storage: {', '.join(result.unreadable)}"
        return None
