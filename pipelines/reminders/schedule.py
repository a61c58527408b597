"""Setting, listing, reading and cancelling a user's reminders, and the time zone that they are set in."""

from datetime import datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from memory.errors import InvalidInput, NotFound, TooLarge
from memory.text import storable
from pipelines.models import Run
from pipelines.reminders.models import Reminder, TimeZone

known_zones = cache(available_timezones)


MAX_TEXT_LENGTH = 1000
MAX_PENDING = 200
MAX_YEARS_AHEAD = 10


def set_reminder(*, user: User, text: str, due_at: datetime, run: Run | None = None) -> Reminder:
    """A run that asks for the same reminder again gets the one that it has."""
    text = storable(text).strip()
    if not text:
        raise InvalidInput("A reminder needs a text that says what to do.")
    if len(text) > MAX_TEXT_LENGTH:
        raise TooLarge(f"A reminder has at most {MAX_TEXT_LENGTH:,} characters.")
    # A run that waited in the queue still sets the reminder that was in the future when it was asked for.
    asked_at = run.created_at if run else timezone.now()
    if not asked_at < due_at < asked_at + timedelta(days=365.25 * MAX_YEARS_AHEAD):
        now = timezone.localtime(timezone=zone_of(user)).isoformat(timespec="minutes")
        raise InvalidInput(f"A reminder's time must be in the next {MAX_YEARS_AHEAD} years. It is now {now}.")
    same = run.reminders.filter(text=text, due_at=due_at).first() if run else None
    if same:
        return same
    if pending_reminders(user=user).count() >= MAX_PENDING:
        raise TooLarge(f"A user can have {MAX_PENDING} reminders waiting. Cancel some first.")
    return user.reminders.create(text=text, due_at=due_at, run=run, conversation=run.conversation if run else None)


def pending_reminders(*, user: User) -> QuerySet[Reminder]:
    return user.reminders.filter(delivered_at=None).order_by("due_at", "pk")


def unread_reminders(*, user: User) -> QuerySet[Reminder]:
    return user.reminders.filter(delivered_at__isnull=False, seen_at=None).order_by("-delivered_at", "-pk")


def mark_read(*, user: User, **which: object) -> None:
    # Most pages have none, and a write would wait for SQLite's one writer.
    if unread := list(unread_reminders(user=user).filter(**which).values_list("pk", flat=True)):
        Reminder.objects.filter(pk__in=unread).update(seen_at=timezone.now())


def cancel_reminder(*, user: User, reminder_id: int) -> None:
    deleted, _ = pending_reminders(user=user).filter(pk=reminder_id).delete()
    if not deleted:
        raise NotFound(f"{user.username} has no waiting reminder {reminder_id}.")


def zone_of(user: User) -> ZoneInfo:
    """The time zone in which this person's times are read and shown.

    It is never made active for a whole request or run, since a policy takes effect on the organisation's day.
    """
    name = TimeZone.objects.filter(user=user).values_list("name", flat=True).first()
    return ZoneInfo(name or settings.TIME_ZONE)


def note_zone(*, user: User, name: str) -> None:
    """A name that this server does not know changes nothing."""
    if name and name != zone_of(user).key and name in known_zones():
        TimeZone.objects.update_or_create(user=user, defaults={"name": name})
