"""Tells the operator, by e-mail and webhook. It needs neither the database nor Redis."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from typing import Literal

import httpx
from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone

from project.health.report import Check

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
