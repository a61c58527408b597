from datetime import datetime, timedelta

from django.utils import timezone

# An operator may write a huge number for "never", and dates end at the year 1.
MAX_DAYS = 365 * 1000


def days_ago(days: int) -> datetime:
    return timezone.now() - timedelta(days=min(days, MAX_DAYS))
