from typing import Any

from django.core.management.base import CommandParser

from memory.management.base import CrewkeepCommand
from memory.users import find_user
from pipelines.learning.extraction import Failure, failures, retry_failed


class Command(CrewkeepCommand):
    help = "List the exchanges from which learning failed, or try them again."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["failed", "retry"])
        parser.add_argument("--user", help="Only this user's (default: everybody's).")

    def run(self, *, action: str, user: str | None, **options: Any) -> list[Failure] | dict[str, int]:
        person = None if user is None else find_user(user)
        return {"queued": retry_failed(user=person)} if action == "retry" else failures(user=person)

    def show(self, result: list[Failure] | dict[str, int]) -> None:
        if isinstance(result, dict):
            self.say(f"Queued again: {result['queued']:,}.")
        elif result:
            self.table(["User", "Run", "Error"], [(failure.user, failure.run, failure.error) for failure in result])
        else:
            self.say("No learning has failed.")
