"""A person's time zone, in which their times are read and shown.

It is never active for a whole request or run, since the day on which a policy takes effect is the organisation's.
"""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings
from django.contrib.auth.models import User

from pipelines.reminders.models import TimeZone

known_zones = cache(available_timezones)


def zone_of(user: User) -> ZoneInfo:
    name = TimeZone.objects.filter(user=user).values_list("name", flat=True).first()
    return ZoneInfo(name or settings.TIME_ZONE)


def note_zone(*, user: User, name: str) -> None:
    """A name that this server does not know changes nothing."""
    if name and name != zone_of(user).key and name in known_zones():
        TimeZone.objects.update_or_create(user=user, defaults={"name": name})
