from argparse import ArgumentParser
from typing import Any

from archive.backups.recovery import Recovered, restore_backup
from archive.backups.store import find_backup
from memory.errors import InvalidInput
from memory.management.base import CrewkeepCommand


class Command(CrewkeepCommand):
    help = "Replace the database with a backup. Stop every server first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key", metavar="KEY", help="A key that `backup --list` shows, or `latest`.")
        parser.add_argument("--yes", action="store_true", help="Confirm that the present database is to be lost.")

    def run(self, **options: Any) -> Recovered:
        if not options["yes"]:
            key = find_backup(options["key"]).key
            raise InvalidInput(f"This replaces the whole database with {key}. Add --yes to go ahead.")
        return restore_backup(key=options["key"])

    def show(self, result: Recovered) -> None:
        self.say(f"Restored {result.key}.")
        self.say(f"Erasures applied again: {result.erasures:,}. Newer archive objects adopted: {result.adopted:,}.")
        if result.dropped:
            self.say(f"Archive objects that storage no longer has: {result.dropped:,}.")
        if result.returned_files:
            self.say(f"Newer files of runs, which their owners can still read: {result.returned_files:,}.")
        if result.stray_files:
            self.say(f"Newer files with no owner, deleted unless a later backup needs them: {result.stray_files:,}.")
        for key in result.unreadable:
            self.warn(f"The archive object {key} cannot be read, and was left in storage.")
        if result.redis_was_down:
            self.warn("Redis is down. The messages that wait in it are stored once it is back.")
        self.say("Next, run `crewkeep reindex`.")
