"""Delivering reminders: into the conversation exactly once, then by e-mail at least once."""

from dataclasses import dataclass
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import send_mail
from django.db import transaction
from django.utils import timezone
from django.utils.text import Truncator

from memory.chats.conversations import add_message, get_conversation, note_contributions
from memory.models.chats import REMINDER, Role
from memory.text import is_chinese, storable
from pipelines.reminders.models import Reminder

BATCH = 500
# Where a reminder goes whose run had no conversation.
SESSION = "reminders"
# The waits double from two minutes, so a mail server may be down for about a day and a half.
MAX_EMAIL_ATTEMPTS = 11


@dataclass(frozen=True)
class Deliveries:
    delivered: int
    emailed: int


def deliver_reminders() -> Deliveries:
    reminders = Reminder.objects.select_related("user", "conversation")
    due = reminders.filter(delivered_at=None, due_at__lte=timezone.now()).order_by("due_at", "pk")
    delivered, emailed = sum(map(_post, due[:BATCH])), 0
    for reminder in reminders.filter(email_due_at__lte=timezone.now()).order_by("email_due_at")[:BATCH]:
        if not _claim_email(reminder):
            continue
        if not _email(reminder):
            # A server that hangs would hold the maintenance queue for one time-out after another.
            break
        emailed += 1
    return Deliveries(delivered, emailed)


def gets_email(user: User) -> bool:
    return bool(settings.CREWKEEP_EMAIL_URL and user.email and user.is_active)


@transaction.atomic
def _post(reminder: Reminder) -> bool:
    user, now = reminder.user, timezone.now()
    waiting = Reminder.objects.filter(pk=reminder.pk, delivered_at=None)
    if not waiting.update(delivered_at=now, email_due_at=now if gets_email(user) else None):
        return False
    # Something may have been forgotten since the row was read.
    reminder.refresh_from_db()
    conversation = reminder.conversation or get_conversation(user=user, session=SESSION)
    Reminder.objects.filter(pk=reminder.pk).update(conversation=conversation)
    add_message(
        conversation=conversation,
        role=Role.ASSISTANT,
        name=REMINDER,
        content=_wording(reminder),
        event_id=reminder.event_id,
        is_withheld=reminder.is_withheld,
    )
    if reminder.run_id:
        note_contributions([(conversation.pk, reminder.run_id)])
    return True


def _claim_email(reminder: Reminder) -> bool:
    """Book the next attempt before this one starts, so that a crash while sending loses nothing."""
    attempts = reminder.email_attempts + 1
    again_at = timezone.now() + timedelta(minutes=2**attempts) if attempts < MAX_EMAIL_ATTEMPTS else None
    unclaimed = Reminder.objects.filter(pk=reminder.pk, email_attempts=reminder.email_attempts)
    return bool(unclaimed.update(email_attempts=attempts, email_due_at=again_at))


def _email(reminder: Reminder) -> bool:
    row, body = Reminder.objects.filter(pk=reminder.pk), _wording(reminder)
    try:
        send_mail(Truncator(" ".join(body.split())).chars(70), body, None, [reminder.user.email])
    except (OSError, ValueError) as error:
        row.update(email_error=storable(f"{type(error).__name__}: {error}"))
        return False
    row.update(emailed_at=timezone.now(), email_due_at=None, email_error="")
    return True


def _wording(reminder: Reminder) -> str:
    return ("提醒：" if is_chinese(reminder.text) else "Reminder: ") + reminder.text
