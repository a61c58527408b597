"""Removes messages from SQL once their time there is up, their copy reads back and their summary covers them."""

import logging
from collections.abc import Iterator

from django.conf import settings
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from archive import objects
from archive.ages import days_ago
from archive.catalogue import make_cold, retire
from archive.models import Kind, Segment
from archive.vectors import take_from_sql
from memory.batches import batches
from memory.jobs import shutdown
from memory.jobs.job import UNFINISHED
from memory.models import Conversation, Message
from pipelines.learning.models import Learning
from pipelines.learning.summarising import summarise
from pipelines.models import Run

logger = logging.getLogger(__name__)

# Summaries leave out traces and withheld messages.
SUMMARISED = Q(is_trace=True) | Q(is_withheld=True) | Q(pk__lte=Coalesce("conversation__summary__last_message_id", 0))


def due_messages() -> QuerySet[Message]:
    return _not_in_use(Message.objects.shown().filter(stored_at__lte=days_ago(settings.CREWKEEP_CHAT_RETENTION_DAYS)))


def due_traces() -> QuerySet[Message]:
    cutoff = days_ago(settings.CREWKEEP_RUN_RETENTION_DAYS)
    return _not_in_use(Message.objects.filter(is_trace=True, stored_at__lte=cutoff))


def remove_messages(due: QuerySet[Message], *, unreadable: list[objects.Unreadable]) -> int:
    """Return how many left SQL. One bad object must not hold up the rest, so its fault is added to `unreadable`."""
    removed = 0
    for segment in _segments_of(due):
        if shutdown.requested():
            break
        try:
            objects.fetch(segment.key)
            removed += _remove(due, segment)
        except objects.Unreadable as error:
            # It may be an older object, which a summary needed.
            if error.key != segment.key or not _write_again(segment):
                unreadable.append(error)
    return removed


def _write_again(segment: Segment) -> bool:
    """Give up a bad object if SQL still has all that it held. The next run copies those messages afresh."""
    if not is_still_in_sql(segment):
        return False
    logger.warning("Archive object %s is unreadable, and will be written again from the database.", segment.key)
    retire(segment)
    return True


def is_still_in_sql(segment: Segment) -> bool:
    return Message.objects.filter(copy__segment=segment).count() == segment.count


def _not_in_use(messages: QuerySet[Message]) -> QuerySet[Message]:
    runs = Run.objects.filter(status__in=UNFINISHED).values("pk")
    learning = Learning.objects.filter(status__in=UNFINISHED).values("run_id")
    return messages.exclude(run_id__in=runs).exclude(run_id__in=learning)


def _segments_of(messages: QuerySet[Message]) -> Iterator[Segment]:
    ids = sorted(messages.filter(copy__isnull=False).values_list("copy__segment", flat=True).distinct())
    for batch in batches(ids):
        yield from Segment.objects.filter(pk__in=batch).order_by("pk")


def _remove(due: QuerySet[Message], segment: Segment) -> int:
    removed = 0
    if segment.kind == Kind.CHAT:
        take_from_sql(segment)
        make_cold(segment)
    # Short transactions, so that a chat never waits long for SQLite's one writer.
    for ids in batches(list(segment.copies.order_by("pk").values_list("pk", flat=True))):
        batch = due.filter(pk__in=ids)
        for conversation in Conversation.objects.filter(pk__in=batch.exclude(SUMMARISED).values("conversation")):
            summarise(conversation=conversation)
        removed += batch.filter(SUMMARISED).only("pk").delete()[1].get(Message._meta.label, 0)
    return removed
