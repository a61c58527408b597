from typing import Any

from django.core.management.base import CommandParser
from django.utils import timezone

from memory.errors import InvalidInput
from memory.management.base import CrewkeepCommand
from memory.users import DEFAULT_USER, find_user
from pipelines.reminders.schedule import cancel_reminder, pending_reminders


class Command(CrewkeepCommand):
    help = "List the reminders that wait for a user, or cancel one."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", nargs="?", choices=["list", "cancel"], default="list")
        parser.add_argument("id", nargs="?", type=int, help="The reminder to cancel.")
        parser.add_argument("--user", default=DEFAULT_USER)

    def run(self, *, action: str, user: str, **options: Any) -> Any:
        owner = find_user(user)
        if action == "cancel":
            if options["id"] is None:
                raise InvalidInput("Give the id of the reminder to cancel. `crewkeep reminders list` shows them.")
            cancel_reminder(user=owner, reminder_id=options["id"])
        return list(pending_reminders(user=owner).values("id", "due_at", "text", "run"))

    def show(self, result: Any) -> None:
        if not result:
            self.say("No reminders are waiting.")
            return
        rows = ([row["id"], f"{timezone.localtime(row['due_at']):%Y-%m-%d %H:%M}", row["text"]] for row in result)
        self.table(["Id", "Due", "Text"], rows)
