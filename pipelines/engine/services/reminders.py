from datetime import timedelta

from django.utils import timezone

from memory.errors import InvalidInput
from memory.times import parse_time
from pipelines.execution import current
from pipelines.reminders.delivery import gets_email
from pipelines.reminders.scheduling import set_reminder
from pipelines.reminders.zones import zone_of


def remind(text: str, at: str, in_minutes: int) -> str:
    if bool(at) == bool(in_minutes):
        raise InvalidInput("No reminder was set. Give exactly one of `at` and `in_minutes`.")
    execution = current()
    with timezone.override(zone_of(execution.user)):
        # Counted from the request, so that a repeated call names the same moment.
        due_at = parse_time(at) if at else execution.run.created_at + timedelta(minutes=in_minutes)
        when = f"{timezone.localtime(due_at):%A %Y-%m-%d %H:%M %Z}"
    with execution.lease.guard():
        set_reminder(user=execution.user, text=text, due_at=due_at, run=execution.run)
    where = "in the conversation and by e-mail" if gets_email(execution.user) else "in the conversation only"
    return f"The reminder is set for {when}. It will arrive {where}."
