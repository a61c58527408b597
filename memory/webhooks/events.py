"""Stores an event for the webhooks that want it. Called in the event's own transaction, so a crash loses none."""

import json
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.core.serializers.json import DjangoJSONEncoder
from django.utils import timezone

from memory.jobs import enqueue
from memory.webhooks.models import Delivery, EventType, Webhook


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
