"""Tells the operator, by e-mail and webhook. It needs neither the database nor Redis."""

import logging
import time
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Literal

import httpx
from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone
from filelock import FileLock

from memory.jobs.processes import every
from pipelines.models import Event
from project.health.report import Check, HealthReport, confirmed_health
from project.models import HealthSample

# MERGED project.health.alerts: Tells the operator, by e-mail and webhook. It needs neither the database nor Redis.


logger = logging.getLogger(__name__)

HEADLINES = {"failing": "{} is failing", "recovered": "{} has recovered", "resumed": "{} were recovered from a crash"}


@dataclass(frozen=True)
class Alert:
    event: Literal["failing", "recovered", "resumed"]
    check: str
    detail: str

    @property
    def headline(self) -> str:
        return f"Crewkeep: {HEADLINES[self.event].format(self.check)}"


def alert_on_changes(checks: Iterable[Check], alerted: Collection[str]) -> list[str]:
    """Given the checks that the operator knows to be bad, send what has changed and return the new list."""
    bad = set(alerted)
    for check in checks:
        changed = check.ok == (check.name in bad)
        # An alert that reached nobody is not counted, so the next round sends it again.
        if changed and send(Alert("recovered" if check.ok else "failing", check.name, check.detail)):
            bad ^= {check.name}
    return sorted(bad)


def send(alert: Alert) -> bool:
    """Whether it went out by at least one channel. With none set, the log is the channel."""
    logger.warning("%s. %s", alert.headline, alert.detail)
    channels = {by_mail: settings.CREWKEEP_ALERT_EMAILS, by_webhook: settings.CREWKEEP_ALERT_WEBHOOK_URL}
    delivered = [channel(alert) for channel, address in channels.items() if address]
    return any(delivered) or not delivered


def by_mail(alert: Alert) -> bool:
    try:
        return bool(send_mail(alert.headline, alert.detail, None, settings.CREWKEEP_ALERT_EMAILS))
    except OSError as error:
        logger.error("The alert could not be sent by e-mail: %s", error)
        return False


def by_webhook(alert: Alert) -> bool:
    # Slack, Mattermost and their like show the field named `text`.
    body = asdict(alert) | {"text": f"{alert.headline}. {alert.detail}", "time": timezone.now().isoformat()}
    try:
        response = httpx.post(settings.CREWKEEP_ALERT_WEBHOOK_URL, json=body, timeout=10)
    except httpx.HTTPError as error:
        # The message would repeat the URL, which is a secret.
        logger.error("The alert's webhook could not be reached: %s", type(error).__name__)
        return False
    if not response.is_success:
        logger.error("The alert's webhook answered %s", response.status_code)
    return response.is_success


# MERGED project.health.alerts: The web process watches what beat's own round depends on, since beat cannot report that it is down.


SERVERS = ("database", "redis")
PROCESSES = ("workers", "beat")
WATCHED = (*SERVERS, *PROCESSES)


def watchdog() -> AbstractContextManager[None]:
    return every(min(settings.CREWKEEP_LEASE_SECONDS / 2, 15), Watch().look, name="watchdog")


class Watch:
    def __init__(self) -> None:
        self.servers_up_since = time.monotonic()

    def look(self) -> None:
        checks = confirmed_health(WATCHED).checks
        if not all(check.ok for check in checks if check.name in SERVERS):
            self.servers_up_since = time.monotonic()
        # Processes need a while to announce themselves after a start or an outage.
        if time.monotonic() - self.servers_up_since < 1.5 * settings.CREWKEEP_LEASE_SECONDS:
            checks = [check for check in checks if check.ok or check.name in SERVERS]
        # In a file, so that neither a restart nor a second web process here repeats an alert.
        memo = settings.CREWKEEP_HOME / "alerted-checks"
        with FileLock(memo.with_suffix(".lock")):
            before = memo.read_text().split() if memo.exists() else []
            if (after := alert_on_changes(checks, before)) != before:
                memo.write_text("\n".join(after))


# MERGED project.health.alerts: Beat's round: check everything, keep a sample, and alert on what the watchdog does not cover.


# An event is dated before it commits, so the newest are left for the next round.
COMMIT_MARGIN = timedelta(seconds=1)
FIRST_LOOK_BACK = timedelta(hours=1)
MAX_RUNS_NAMED = 20


def scheduled_round() -> HealthReport:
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
