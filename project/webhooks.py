"""What an operator can do with webhooks, and the job that posts a delivery.

A delivery is signed as https://www.standardwebhooks.com describes.
"""

import asyncio
import ssl
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cache
from uuid import UUID

import httpx
import standardwebhooks
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from memory.errors import Conflict, InvalidInput, NotFound
from memory.jobs.connections import without_connection
from memory.jobs.job import DUE, HOUR, Status, requeue
from memory.jobs.lease import Lease
from memory.knowledge.access import visible_documents
from memory.knowledge.models import Version
from memory.version import VERSION
from memory.webhooks.models import MAX_URL_LENGTH, SUBSCRIBABLE, Delivery, EventType, Webhook, deliver

MAX_PORT = 65535
MAX_CREW_LENGTH = 100

PAUSE_AFTER_TIMEOUT = timedelta(seconds=30)


@transaction.atomic
def add_webhook(*, url: str, events: Sequence[str] = (), user: User | None = None, crew: str = "") -> Webhook:
    """Without `events` it gets them all. With a `user`, only of their runs and of the documents that they may read."""
    unknown = set(events) - set(SUBSCRIBABLE)
    if unknown:
        raise InvalidInput(f"There is no event {min(unknown)!r}. The events are {', '.join(SUBSCRIBABLE)}.")
    if len(crew) > MAX_CREW_LENGTH or not crew.isprintable():
        raise InvalidInput(f"A crew's name has at most {MAX_CREW_LENGTH} printable characters.")
    wanted = [event.value for event in SUBSCRIBABLE if event in events or not events]
    webhook = Webhook.objects.create(url=_clean_url(url), events=wanted, user=user, crew=crew)
    _start_from_now(webhook)
    return webhook


@transaction.atomic
def switch(webhook: Webhook, *, on: bool) -> None:
    """What happens while it is off is never sent."""
    if on and not webhook.is_active:
        _start_from_now(webhook)
    webhook.is_active = on
    webhook.save(update_fields=["is_active"])


def send_test(webhook: Webhook) -> Delivery:
    _require_active(webhook)
    return deliver(webhook, EventType.TEST, {"webhook": webhook.pk})


@transaction.atomic
def send_again(delivery: Delivery) -> None:
    """Now, with the same id and body, whether it has arrived, has failed or waits for its next attempt."""
    _require_active(delivery.webhook)
    delivery.change(~Q(status=Status.RUNNING), status=Status.CANCELLED)
    if not requeue(delivery):
        raise Conflict(f"{delivery} is being sent at this moment.")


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


def _clean_url(url: str) -> str:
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


def _start_from_now(webhook: Webhook) -> None:
    if EventType.DOCUMENT_EFFECTIVE in webhook.events:
        webhook.known_versions.set(Version.objects.in_force().values_list("pk", flat=True))


def _require_active(webhook: Webhook) -> None:
    if not webhook.is_active:
        raise Conflict(f"The webhook {webhook} is turned off. Turn it on first.")


def perform(lease: Lease[Delivery]) -> None:
    delivery = lease.job
    webhook = Webhook.objects.filter(pk=delivery.webhook_id).first()
    if webhook is None:
        delivery.delete()
        return
    if reason := _reason_to_withhold(webhook, delivery):
        lease.fail(reason)
        return
    try:
        with without_connection():
            response = asyncio.run(_post(webhook, delivery))
    except TimeoutError:
        # Else a command that sends its own events would wait as long again for each of them.
        webhook.deliveries.filter(DUE).update(due_at=timezone.now() + PAUSE_AFTER_TIMEOUT, published_at=None)
        lease.try_later(f"The receiver did not answer within {settings.CREWKEEP_WEBHOOK_TIMEOUT_SECONDS:g} s.")
    except (httpx.HTTPError, ssl.SSLError) as error:
        lease.try_later(f"The receiver could not be reached: {str(error) or type(error).__name__}")
    else:
        _settle(lease, webhook, response)


def _reason_to_withhold(webhook: Webhook, delivery: Delivery) -> str:
    """Asked at each attempt, which may come days after the event."""
    if not webhook.is_active:
        return "The webhook is turned off."
    if webhook.user is None:
        return ""
    if not webhook.user.is_active:
        return "The webhook's user is deactivated."
    if delivery.document_id and not visible_documents(user=webhook.user).filter(pk=delivery.document_id).exists():
        return "The webhook's user may no longer read the document."
    return ""


async def _post(webhook: Webhook, delivery: Delivery) -> httpx.Response:
    """A redirect is not followed and the body is not read, so a receiver decides nothing but the status."""
    now = timezone.now()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"Crewkeep/{VERSION}",
        "webhook-id": delivery.message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(webhook.secret).sign(delivery.message_id, now, delivery.body),
    }
    # httpx's own time-outs start again with each byte, so a receiver that trickles would never meet them.
    async with (
        asyncio.timeout(settings.CREWKEEP_WEBHOOK_TIMEOUT_SECONDS),
        httpx.AsyncClient(timeout=None, verify=_certificates()) as client,
        client.stream("POST", webhook.url, content=delivery.body, headers=headers) as response,
    ):
        return response


@cache
def _certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def _settle(lease: Lease[Delivery], webhook: Webhook, response: httpx.Response) -> None:
    answer = f"The receiver answered {response.status_code}."
    if response.is_success:
        lease.finish(error="")
    elif response.status_code == httpx.codes.GONE:
        with lease.guard():
            Webhook.objects.filter(pk=webhook.pk).update(is_active=False)
            lease.fail(f"{answer} That asks for no more events, so the webhook is turned off.")
    elif response.is_redirect:
        lease.try_later(f"{answer} Redirects are not followed, so register the final address.")
    else:
        lease.try_later(answer, at_least=_asked_wait(response))


def _asked_wait(response: httpx.Response) -> int:
    with suppress(ValueError):
        return min(int(response.headers.get("Retry-After", "")), HOUR)
    return 0
