"""Tells webhooks of each version that takes effect: as it is loaded, on its date, or again after a rollback.

It compares what is in force with what each webhook knows, so it need not be told what has changed, or why.
"""

from django.db import transaction

from memory.knowledge.access import visible_versions
from memory.knowledge.models import Version
from memory.webhooks.models import EventType, Webhook, deliver, subscribers


def announce_versions() -> dict[str, int]:
    """Called in the transaction of each change, and by the schedule for the versions whose day has come."""
    return {"deliveries": sum(map(_bring_up_to_date, subscribers(EventType.DOCUMENT_EFFECTIVE)))}


def _bring_up_to_date(webhook: Webhook) -> int:
    in_force = Version.objects.in_force()
    known = Webhook.known_versions.through.objects.filter(webhook=webhook)
    known.exclude(version__in=in_force).delete()
    news = in_force.exclude(pk__in=known.values("version")).select_related("document__collection").order_by("pk")
    return sum(_announce(webhook, version) for version in news)


@transaction.atomic
def _announce(webhook: Webhook, version: Version) -> bool:
    # Of two processes that find the same news, only one can insert the row.
    _, is_first = Webhook.known_versions.through.objects.get_or_create(webhook=webhook, version=version)
    if not is_first or (webhook.user and not visible_versions(user=webhook.user).filter(pk=version.pk).exists()):
        return False
    document = version.document
    data = {
        "document_id": document.pk,
        "document": document.name,
        "collection": document.collection.name,
        "version": version.number,
        "effective_on": version.effective_on,
    }
    deliver(webhook, EventType.DOCUMENT_EFFECTIVE, data, document_id=document.pk)
    return True
