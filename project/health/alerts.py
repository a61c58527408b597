"""Tells the operator, by e-mail and webhook, when a health check turns bad or recovers.

Beat's round covers most checks. It cannot report that beat, or something that beat needs, is down, so the web process's
watchdog covers those. Sending needs neither the database nor Redis.

Each of the two saves which checks it has reported, so that an alert goes out once. While it cannot save that, as on a
full disk, it keeps the list in memory.
"""

import logging
import time
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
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

logger = logging.getLogger(__name__)

HEADLINES = {"failing": "{} is failing", "recovered": "{} has recovered", "resumed": "{} were recovered from a crash"}

SERVERS = ("database", "redis")
PROCESSES = ("workers", "beat")
WATCHED = (*SERVERS, *PROCESSES)

# An event is dated before it commits, so the newest are left for the next round.
COMMIT_MARGIN = timedelta(seconds=1)
FIRST_LOOK_BACK = timedelta(hours=1)
MAX_RUNS_NAMED = 20

# This process's last sample, for as long as the database refuses to store one.
unsaved_samples: list[HealthSample] = []


@dataclass(frozen=True)
class Alert:
    event: Literal["failing", "recovered", "resumed"]
    check: str
    detail: str

    @property
    def headline(self) -> str:
        return f"Crewkeep: {HEADLINES[self.event].format(self.check)}"


def scheduled_round() -> HealthReport:
    """Check everything, keep a sample, and alert on what the watchdog does not cover."""
    samples = [*HealthSample.objects.order_by("-created_at")[:1], *unsaved_samples]
    last = max(samples, key=lambda sample: sample.created_at, default=None)
    told_until = last.recoveries_told_until if last else timezone.now() - FIRST_LOOK_BACK
    report = confirmed_health()
    own_checks = [check for check in report.checks if check.name not in WATCHED]
    sample = HealthSample(
        ok=report.ok,
        checks=[asdict(check) for check in report.checks],
        # This reads the database, and so may fail. It comes first, so that no alert is sent and then forgotten.
        recoveries_told_until=_tell_recoveries(told_until),
        alerted=_alert_on_changes(own_checks, last.alerted if last else []),
    )
    unsaved_samples[:] = [sample]
    sample.save()
    unsaved_samples.clear()
    return report


def _tell_recoveries(since: datetime) -> datetime:
    """Send one alert for the runs recovered since then, and return the time up to which all have been told."""
    until = max(since, timezone.now() - COMMIT_MARGIN)
    events = Event.objects.filter(kind="recovered", created_at__gt=since, created_at__lte=until)
    runs = [str(run) for run in events.values_list("run", flat=True).distinct()]
    detail = f"{len(runs)} lost a worker and went back in the queue: {', '.join(runs[:MAX_RUNS_NAMED])}."
    return since if runs and not _send(Alert("resumed", "runs", detail)) else until


def watchdog() -> AbstractContextManager[None]:
    return every(min(settings.CREWKEEP_LEASE_SECONDS / 2, 15), Watchdog().look, name="watchdog")


class Watchdog:
    def __init__(self) -> None:
        self.servers_up_since = time.monotonic()
        # The checks that have been alerted, for as long as their file cannot be written.
        self.unsaved: list[str] | None = None

    def look(self) -> None:
        checks = confirmed_health(WATCHED).checks
        if not all(check.ok for check in checks if check.name in SERVERS):
            self.servers_up_since = time.monotonic()
        # Processes need a while to announce themselves after a start or an outage.
        if time.monotonic() - self.servers_up_since < 1.5 * settings.CREWKEEP_LEASE_SECONDS:
            checks = [check for check in checks if check.ok or check.name in SERVERS]
        self._alert_once(checks)

    def _alert_once(self, checks: list[Check]) -> None:
        # In a file, so that neither a restart nor a second web process here repeats an alert.
        path = settings.CREWKEEP_HOME / "alerted-checks"
        with ExitStack() as lock:
            # A disk that has no room even for the lock must not silence the alerts.
            with suppress(OSError):
                lock.enter_context(FileLock(path.with_suffix(".lock")))
            saved = path.read_text().split() if path.exists() else []
            alerted = _alert_on_changes(checks, saved if self.unsaved is None else self.unsaved)
            try:
                if alerted != saved:
                    path.write_text("\n".join(alerted))
                self.unsaved = None
            except OSError:
                self.unsaved = alerted


def _alert_on_changes(checks: Iterable[Check], alerted: Collection[str]) -> list[str]:
    """Given the checks that the operator knows to be bad, send what has changed and return the new list."""
    bad = set(alerted)
    for check in checks:
        was_ok = check.name not in bad
        if check.ok == was_ok:
            continue
        # An alert that reached nobody is not counted, so the next round sends it again.
        if _send(Alert("recovered" if check.ok else "failing", check.name, check.detail)):
            bad ^= {check.name}
    return sorted(bad)


def _send(alert: Alert) -> bool:
    """Whether it went out by at least one channel. With none set, the log counts as one."""
    logger.warning("%s. %s", alert.headline, alert.detail)
    channels = {_by_mail: settings.CREWKEEP_ALERT_EMAILS, _by_webhook: settings.CREWKEEP_ALERT_WEBHOOK_URL}
    delivered = [channel(alert) for channel, address in channels.items() if address]
    return any(delivered) or not delivered


def _by_mail(alert: Alert) -> bool:
    try:
        return bool(send_mail(alert.headline, alert.detail, None, settings.CREWKEEP_ALERT_EMAILS))
    except OSError as error:
        logger.error("The alert could not be sent by e-mail: %s", error)
        return False


def _by_webhook(alert: Alert) -> bool:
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
