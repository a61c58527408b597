from datetime import timedelta

from django.utils import timezone
from pydantic import BaseModel, Field

from memory.errors import InvalidInput
from memory.times import parse_time
from pipelines.engine.tools.base import Arguments, RunTool
from pipelines.execution import current
from pipelines.reminders.scheduling import set_reminder


class ReminderArguments(Arguments):
    text: str = Field(description="What to remind the user of, in their language, complete enough to read alone.")
    at: str = Field(default="", description="The local date and time, as YYYY-MM-DDTHH:MM. Empty with in_minutes.")
    in_minutes: int = Field(default=0, ge=0, le=10**7, description="Minutes from now. 0 when `at` is given.")


class SetReminder(RunTool):
    name: str = "set_reminder"
    description: str = (
        "Sets a reminder that reaches the user at its time, in their conversation and by e-mail. "
        "Use it only when the user asks to be reminded. "
        "`text` is the message. Give the time either as `at` or as `in_minutes`."
    )
    args_schema: type[BaseModel] = ReminderArguments

    def _run(self, text: str, at: str = "", in_minutes: int = 0) -> str:
        if bool(at) == bool(in_minutes):
            raise InvalidInput("No reminder was set. Give exactly one of `at` and `in_minutes`.")
        execution = current()
        # Counted from the request, so that a repeated call names the same moment.
        due_at = parse_time(at) if at else execution.run.created_at + timedelta(minutes=in_minutes)
        with execution.lease.guard():
            reminder = set_reminder(user=execution.user, text=text, due_at=due_at, run=execution.run)
        return f"The reminder is set for {timezone.localtime(reminder.due_at):%A %Y-%m-%d %H:%M %Z}."
