"""The daily pruning: the archive package's, and then this package's own records."""

from dataclasses import asdict
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from archive import pruning
from project.models import Chore, HealthSample
from project.schedule.chores import last_chore
from project.schedule.routines import LONG_ROUTINES


def prune() -> dict[str, int]:
    cutoff = timezone.now() - timedelta(days=settings.CREWKEEP_HEALTH_RETENTION_DAYS)
    # A job's last record says when it is next due, however old it is.
    latest = [chore.pk for routine in LONG_ROUTINES if (chore := last_chore(routine.name))]
    return {
        "health_samples": HealthSample.objects.filter(created_at__lt=cutoff).delete()[0],
        "maintenance_runs": Chore.objects.filter(finished_at__lt=cutoff).exclude(pk__in=latest).delete()[0],
        **asdict(pruning.prune()),
    }
