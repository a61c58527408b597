from argparse import ArgumentParser
from typing import Any

from django.template.defaultfilters import filesizeformat
from django.utils.timezone import localtime

from archive.backups.store import Backup, backup, list_backups
from memory.management.base import CrewkeepCommand


class Command(CrewkeepCommand):
    help = "Write a consistent dump of the database to storage, and delete the oldest beyond CREWKEEP_BACKUP_COUNT."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--list", action="store_true", help="List the backups, newest first, and make none.")

    def run(self, **options: Any) -> Backup | list[Backup]:
        return list_backups() if options["list"] else backup()

    def show(self, result: Backup | list[Backup]) -> None:
        if isinstance(result, Backup):
            self.say(f"Wrote {result.key} ({filesizeformat(result.size)}).")
        elif not result:
            self.say("There are no backups.")
        else:
            # Not a table, which would fold a key that is about to be copied.
            for each in result:
                self.say(f"{each.key}  {localtime(each.created_at):%Y-%m-%d %H:%M}  {filesizeformat(each.size)}")
