from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import CommandParser

from memory.database import pending_migrations
from memory.errors import InvalidInput
from memory.management.base import CrewkeepCommand
from memory.storage.bucket import Bucket


class Command(CrewkeepCommand):
    help = "Prepare an installation, or bring it up to date after an upgrade. Safe to repeat."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--create-bucket", action="store_true", help="Create the S3 bucket if it is missing.")

    def run(self, *, create_bucket: bool, **options: Any) -> dict[str, int | bool]:
        if create_bucket and not settings.CREWKEEP_S3_BUCKET:
            raise InvalidInput("There is no bucket to create. Set CREWKEEP_S3_BUCKET.")
        migrations = len(pending_migrations())
        call_command("migrate", verbosity=0, skip_checks=True)
        return {"migrations": migrations, "bucket_created": create_bucket and Bucket().create()}

    def show(self, result: dict[str, int | bool]) -> None:
        self.say(f"The database is up to date ({result['migrations']} migrations applied).")
        if result["bucket_created"]:
            self.say(f"Created the bucket {settings.CREWKEEP_S3_BUCKET}.")
