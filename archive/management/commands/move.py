from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings

from archive.moving import Moved, move
from memory.management.base import CrewkeepCommand


class Command(CrewkeepCommand):
    help = "Copy an embedded installation into the PostgreSQL database and the S3 bucket that are now configured."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--from", dest="home", type=Path, metavar="HOME", help="Its home folder, if that is not CREWKEEP_HOME."
        )
        parser.add_argument("--files-only", action="store_true", help="Leave the database as it is.")

    def run(self, **options: Any) -> Moved:
        return move(home=options["home"] or settings.CREWKEEP_HOME, files_only=options["files_only"], track=self.track)

    def show(self, result: Moved) -> None:
        self.say(f"Rows copied: {result.rows:,}. Files copied: {result.files:,}. The embedded data is untouched.")
        self.say("Next, run `crewkeep reindex` and `crewkeep backup`.")
