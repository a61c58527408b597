from datetime import timedelta

from django.utils import timezone

from memory.errors import InvalidInput
from memory.times import parse_time
from pipelines.execution import current
from pipelines.reminders.scheduling import set_reminder


def remind(text: str, at: str, in_minutes: int) -> str:
    if bool(at) == bool(in_minutes):
        raise InvalidInput("No reminder was set. Give exactly one of `at` and `in_minutes`.")
    execution = current()
    # Counted from the request, so that a repeated call names the same moment.
    due_at = parse_time(at) if at else execution.run.created_at + timedelta(minutes=in_minutes)
    with execution.lease.guard():
        reminder = set_reminder(user=execution.user, text=text, due_at=due_at, run=execution.run)
    return f"The reminder is set for {timezone.localtime(reminder.due_at):%A %Y-%m-%d %H:%M %Z}."
