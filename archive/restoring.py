"""Brings archived messages back to SQL. Their copies stay in the archive."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from archive.catalogue import note_copies
from archive.history import Placed, archived_messages, parts_between, read_parts
from archive.locking import archive_lock
from archive.models import Kind, Part, Segment
from archive.reading import pending_decisions
from memory.batches import batches
from memory.chats.messages import store_messages
from memory.errors import InvalidInput
from memory.models import Conversation, Message, Summary
from memory.recall.indexing import index_later
from pipelines.models import Run


@dataclass(frozen=True)
class Restored:
    restored: int
    # They were in SQL already.
    unchanged: int


def restore(*, first: date, last: date, user: User | None = None) -> Restored:
    """Restore what was said on these days of CREWKEEP_TIME_ZONE, both included."""
    if first > last:
        raise InvalidInput(f"The range starts on {first}, which is after its end on {last}. Swap the dates.")
    parts = parts_between(first, last)
    if user:
        parts = parts.filter(conversation__user=user)
    found = restored = 0
    with archive_lock(wait=True):
        for segment, messages in _by_segment(parts):
            for batch in batches(
                each for each in messages if first <= timezone.localdate(each.message.created_at) <= last
            ):
                found += len(batch)
                restored += _store_copies(segment, batch)
    return Restored(restored=restored, unchanged=found - restored)


def restore_question(run: Run) -> None:
    """For a finished run that is about to be retried, which would otherwise store its question a second time."""
    if run.conversation_id is None or Message.objects.shown().filter(run_id=run.pk).exists():
        return
    parts = Part.objects.filter(
        conversation=run.conversation_id, last_at__gte=run.created_at, first_at__lte=run.finished_at or timezone.now()
    )
    archived = read_parts(run.user, parts.filter(segment__kind=Kind.CHAT))
    # Their segment may be joined to another at any moment, so the next run of the archive notes where the copies are.
    _store(run.user, [message for _, message in archived if message.run_id == run.pk])


def _by_segment(parts: QuerySet[Part]) -> Iterator[tuple[Segment, list[Placed]]]:
    for segment in Segment.objects.filter(kind=Kind.CHAT, pk__in=parts.values("segment")).order_by("day", "pk"):
        its_parts = parts.filter(segment=segment).select_related("segment", "conversation")
        yield segment, archived_messages(its_parts, decisions=pending_decisions(segment.user_id))


@transaction.atomic
def _store_copies(segment: Segment, placed: list[Placed]) -> int:
    stored = _store(segment.user, [message for _, message in placed])
    note_copies(segment.pk, {message.event_id: int(position) for position, message in placed})
    return stored


@transaction.atomic
def _store(user: User, messages: list[Message]) -> int:
    conversations = Conversation.objects.filter(pk__in={message.conversation_id for message in messages})
    locked = conversations.order_by("pk").select_for_update(no_key=True)
    settled = [conversation.pk for conversation in locked if conversation.summary_due_at is None]
    new = store_messages(messages)
    for summary in Summary.objects.filter(conversation__in=settled):
        said = [message.created_at for message in new if message.conversation_id == summary.conversation_id]
        if said and max(said) <= summary.created_at:
            _cover_again(summary)
    if new:
        index_later(user)
    return len(new)


def _cover_again(summary: Summary) -> None:
    """The rows have new ids, but the summary has had them once and must not fold them in a second time."""
    newest = Message.objects.filter(conversation=summary.conversation_id).aggregate(id=Max("pk"))["id"]
    Summary.objects.filter(pk=summary.pk).update(last_message_id=newest)
    Conversation.objects.filter(pk=summary.conversation_id).update(summary_due_at=None)
