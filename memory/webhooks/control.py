"""What an operator can do with webhooks and their deliveries."""

from collections.abc import Sequence
from uuid import UUID

import httpx
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q

from memory.errors import Conflict, InvalidInput, NotFound
from memory.jobs import Status, requeue
from memory.knowledge.models import Version
from memory.webhooks.events import deliver
from memory.webhooks.models import MAX_URL_LENGTH, SUBSCRIBABLE, Delivery, EventType, Webhook

MAX_PORT = 65535
MAX_CREW_LENGTH = 100


@transaction.atomic
def add_webhook(*, url: str, events: Sequence[str] = (), user: User | None = None, crew: str = "") -> Webhook:
    """Without `events` it gets them all. With a `user`, only of their runs and of the documents that they may read."""
    if unknown := set(events) - set(SUBSCRIBABLE):
        raise InvalidInput(f"There is no event {min(unknown)!r}. The events are {', '.join(SUBSCRIBABLE)}.")
    if len(crew) > MAX_CREW_LENGTH or not crew.isprintable():
        raise InvalidInput(f"A crew's name has at most {MAX_CREW_LENGTH} printable characters.")
    wanted = [event.value for event in SUBSCRIBABLE if event in events or not events]
    webhook = Webhook.objects.create(url=clean_url(url), events=wanted, user=user, crew=crew)
    start_from_now(webhook)
    return webhook


def clean_url(url: str) -> str:
    url = url.strip()
    try:
        parts = httpx.URL(url)
        is_sound = parts.scheme in ("http", "https") and parts.host and (parts.port or 0) <= MAX_PORT
    except (httpx.InvalidURL, UnicodeError):
        is_sound = False
    if not is_sound or " " in url or len(url) > MAX_URL_LENGTH:
        # The address is not repeated, because it may hold a secret.
        raise InvalidInput("A webhook's address is a URL like https://HOST/PATH.")
    return url


def start_from_now(webhook: Webhook) -> None:
    if EventType.DOCUMENT_EFFECTIVE in webhook.events:
        webhook.known_versions.set(Version.objects.in_force().values_list("pk", flat=True))


@transaction.atomic
def switch(webhook: Webhook, *, on: bool) -> None:
    """What happens while it is off is never sent."""
    if on and not webhook.is_active:
        start_from_now(webhook)
    webhook.is_active = on
    webhook.save(update_fields=["is_active"])


def send_test(webhook: Webhook) -> Delivery:
    require_active(webhook)
    return deliver(webhook, EventType.TEST, {"webhook": webhook.pk})


@transaction.atomic
def send_again(delivery: Delivery) -> None:
    """Now, with the same id and body, whether it has arrived, has failed or waits for its next attempt."""
    require_active(delivery.webhook)
    delivery.change(~Q(status=Status.RUNNING), status=Status.CANCELLED)
    if not requeue(delivery):
        raise Conflict(f"{delivery} is being sent at this moment.")


def require_active(webhook: Webhook) -> None:
    if not webhook.is_active:
        raise Conflict(f"The webhook {webhook} is turned off. Turn it on first.")


def find_webhook(number: int) -> Webhook:
    if webhook := Webhook.objects.filter(pk=number).first():
        return webhook
    raise NotFound(f"There is no webhook {number}. `crewkeep webhooks list` shows the ids.")


def find_delivery(message_id: str) -> Delivery:
    try:
        return Delivery.objects.get(pk=UUID(message_id.strip().removeprefix("msg_")))
    except (ValueError, Delivery.DoesNotExist):
        raise NotFound(
            f"There is no delivery {message_id[:40]!r}. `crewkeep webhooks deliveries` lists them."
        ) from None
