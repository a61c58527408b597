"""Webhooks, and the deliveries of events to them.

Call `deliver` in the event's own transaction, so that a crash cannot keep the event and lose its delivery.
"""

import base64
import json
import re
import secrets
import uuid
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import Outgoing, enqueue

MAX_URL_LENGTH = 2000


class EventType(models.TextChoices):
    RUN_SUCCEEDED = "run.succeeded", _("A run succeeded")
    RUN_FAILED = "run.failed", _("A run failed")
    RUN_CANCELLED = "run.cancelled", _("A run was cancelled")
    RUN_WAITING = "run.waiting", _("A run waits for approval")
    DOCUMENT_EFFECTIVE = "document.effective", _("A version of a document took effect")
    TEST = "webhook.test", _("A test")


# A test goes only to the webhook that is being tested.
SUBSCRIBABLE = [event for event in EventType if event != EventType.TEST]


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()


class Webhook(models.Model):
    """An address that an operator has registered, and the events that it wants."""

    url = models.CharField(_("address"), max_length=MAX_URL_LENGTH)
    secret = models.CharField(max_length=100, default=new_secret, editable=False)
    events = models.JSONField(_("events"))
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="+", verbose_name=_("user")
    )
    crew = models.CharField(_("crew"), max_length=100, blank=True)
    is_active = models.BooleanField(_("active"), default=True)
    # The versions that were in force when it was last told. One that is not among them is news.
    known_versions = models.ManyToManyField("knowledge.Version", related_name="+", db_constraint=False, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        ordering = ["pk"]
        verbose_name = _("webhook")
        verbose_name_plural = _("webhooks")

    def __str__(self) -> str:
        return f"{self.pk}: {self.host}"

    @property
    def host(self) -> str:
        """All that is shown of the address. Its password, path and query are often secrets."""
        scheme, _slashes, rest = self.url.partition("://")
        authority = re.split("[/?#]", rest)[0]
        return f"{scheme}://{authority.rpartition('@')[2]}"


class Delivery(Outgoing):
    """One event on its way to one webhook. It holds ids, names and keys, and nothing of a run's inputs or output."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    # With a constraint, removing a webhook could fail the commit of a run that ends at that moment.
    webhook = models.ForeignKey(
        Webhook, models.CASCADE, db_constraint=False, related_name="deliveries", verbose_name=_("webhook")
    )
    event = models.CharField(_("event"), max_length=32, choices=EventType)
    # As text, so that every attempt sends the same bytes.
    body = models.TextField(_("body"))

    # What it is about, by which erasure finds it and the admin knows who may see it.
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="+", verbose_name=_("user")
    )
    run_id = models.UUIDField(_("run"), null=True, blank=True)
    document = models.ForeignKey(
        "knowledge.Document", models.CASCADE, null=True, blank=True, related_name="+", verbose_name=_("document")
    )

    class Meta:
        verbose_name = _("webhook delivery")
        verbose_name_plural = _("webhook deliveries")

    def __str__(self) -> str:
        return self.message_id

    @property
    def message_id(self) -> str:
        """The `webhook-id` header, by which a receiver knows a message that it has had."""
        return f"msg_{self.pk.hex}"


def subscribers(event: EventType) -> list[Webhook]:
    webhooks = Webhook.objects.filter(is_active=True).exclude(user__is_active=False)
    return [webhook for webhook in webhooks if event in webhook.events]


def subscribers_to_run(event: EventType, *, user_id: int, crew: str) -> list[Webhook]:
    return [each for each in subscribers(event) if each.user_id in (None, user_id) and each.crew in ("", crew)]


def deliver(
    webhook: Webhook,
    event: EventType,
    data: Mapping[str, Any],
    *,
    user: User | None = None,
    run_id: UUID | None = None,
    document_id: int | None = None,
) -> Delivery:
    body = json.dumps({"type": event, "timestamp": timezone.now(), "data": data}, cls=DjangoJSONEncoder)
    delivery = webhook.deliveries.create(event=event, body=body, user=user, run_id=run_id, document_id=document_id)
    enqueue(delivery)
    return delivery
