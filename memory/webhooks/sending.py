"""Posts a delivery, signed as https://www.standardwebhooks.com describes."""

import asyncio
import ssl
from contextlib import suppress
from datetime import timedelta
from functools import cache

import httpx
import standardwebhooks
from django.conf import settings
from django.utils import timezone

from memory.jobs import Lease
from memory.jobs.connections import without_connection
from memory.jobs.job import DUE
from memory.jobs.outgoing import HOUR, try_later
from memory.knowledge.access import visible_documents
from memory.version import VERSION
from memory.webhooks.models import Delivery, Webhook

REST_AFTER_TIMEOUT = timedelta(seconds=30)


def perform(lease: Lease[Delivery]) -> None:
    delivery = lease.job
    webhook = Webhook.objects.filter(pk=delivery.webhook_id).first()
    if webhook is None:
        delivery.delete()
        return
    if reason := reason_to_withhold(webhook, delivery):
        lease.fail(reason)
        return
    try:
        with without_connection():
            response = asyncio.run(post(webhook, delivery))
    except TimeoutError:
        # Else a command that sends its own events would wait as long again for each of them.
        webhook.deliveries.filter(DUE).update(due_at=timezone.now() + REST_AFTER_TIMEOUT, published_at=None)
        try_later(lease, f"The receiver did not answer within {settings.CREWKEEP_WEBHOOK_TIMEOUT_SECONDS:g} s.")
    except (httpx.HTTPError, ssl.SSLError) as error:
        try_later(lease, f"The receiver could not be reached: {str(error) or type(error).__name__}")
    else:
        settle(lease, webhook, response)


def reason_to_withhold(webhook: Webhook, delivery: Delivery) -> str:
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


async def post(webhook: Webhook, delivery: Delivery) -> httpx.Response:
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
        httpx.AsyncClient(timeout=None, verify=certificates()) as client,
        client.stream("POST", webhook.url, content=delivery.body, headers=headers) as response,
    ):
        return response


@cache
def certificates() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def settle(lease: Lease[Delivery], webhook: Webhook, response: httpx.Response) -> None:
    answer = f"The receiver answered {response.status_code}."
    if response.is_success:
        lease.finish(error="")
    elif response.status_code == httpx.codes.GONE:
        with lease.guard():
            Webhook.objects.filter(pk=webhook.pk).update(is_active=False)
            lease.fail(f"{answer} That asks for no more events, so the webhook is turned off.")
    elif response.is_redirect:
        try_later(lease, f"{answer} Redirects are not followed, so register the final address.")
    else:
        try_later(lease, answer, at_least=asked_wait(response))


def asked_wait(response: httpx.Response) -> int:
    with suppress(ValueError):
        return min(int(response.headers.get("Retry-After", "")), HOUR)
    return 0
