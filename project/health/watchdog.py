"""The web process watches what beat's own round depends on, since beat cannot report that it is down."""

import time
from contextlib import AbstractContextManager

from django.conf import settings
from filelock import FileLock

from memory.jobs.repeating import every
from project.health.alerts import alert_on_changes
from project.health.report import confirmed_health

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
