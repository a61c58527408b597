"""Beat's round: check everything, keep a sample, and alert on what the watchdog does not cover."""

from dataclasses import asdict
from datetime import datetime, timedelta

from django.utils import timezone

from pipelines.models import Event
from project.health.alerts import Alert, alert_on_changes, send
from project.health.report import Report, confirmed_health
from project.health.watchdog import WATCHED
from project.models import HealthSample

# An event is dated before it commits, so the newest are left for the next round.
COMMIT_MARGIN = timedelta(seconds=1)
FIRST_LOOK_BACK = timedelta(hours=1)
MAX_RUNS_NAMED = 20


def scheduled_round() -> Report:
    last = HealthSample.objects.order_by("created_at").last()
    report = confirmed_health()
    own_checks = [check for check in report.checks if check.name not in WATCHED]
    HealthSample.objects.create(
        ok=report.ok,
        checks=[asdict(check) for check in report.checks],
        alerted=alert_on_changes(own_checks, last.alerted if last else []),
        recoveries_told_until=tell_recoveries(last.recoveries_told_until if last else timezone.now() - FIRST_LOOK_BACK),
    )
    return report


def tell_recoveries(since: datetime) -> datetime:
    """Send one alert for the runs recovered since then, and return the time up to which all have been told."""
    until = max(since, timezone.now() - COMMIT_MARGIN)
    events = Event.objects.filter(kind="recovered", created_at__gt=since, created_at__lte=until)
    runs = [str(run) for run in events.values_list("run", flat=True).distinct()]
    detail = f"{len(runs)} lost a worker and went back in the queue: {', '.join(runs[:MAX_RUNS_NAMED])}."
    return since if runs and not send(Alert("resumed", "runs", detail)) else until
