"""Moves messages to the archive and back.

1. `copy_messages` writes them into objects. Each message is marked as copied by itself, so one that arrives late for
   its day is copied too.
2. `remove_messages` deletes them from SQL once their time there is up, their copy reads back and a summary covers them.
3. `restore` brings them back to SQL. Their copies stay in the archive.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Max, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone
from more_itertools import chunked

from archive.cold import objects
from archive.cold.catalogue import (
    archive_lock,
    catalogue_messages,
    days_ago,
    fill_objects,
    make_cold,
    note_copies,
    positions_of,
    retire,
    storing,
)
from archive.cold.history import Placed, archived_messages, parts_between, pending_decisions, read_parts
from archive.cold.objects import Record, message_records, utc_day
from archive.cold.vectors import take_from_sql
from archive.models import Part, Segment, SegmentKind
from memory.chats.conversations import store_messages
from memory.database import BATCH_SIZE
from memory.errors import InvalidInput
from memory.jobs.job import UNFINISHED
from memory.jobs.processes import stop_requested
from memory.models import Conversation, Message, Summary
from memory.recall.embeddings import index_later
from pipelines.learning.models import Learning
from pipelines.learning.summaries import summarise
from pipelines.models import Run

logger = logging.getLogger(__name__)

# How many messages are sorted into objects at a time. Only their ids are held.
WINDOW = 50_000
READ_ROWS = 250
# Summaries leave out traces and withheld messages.
SUMMARISED = Q(is_trace=True) | Q(is_withheld=True) | Q(pk__lte=Coalesce("conversation__summary__last_message_id", 0))


@dataclass(frozen=True)
class Restored:
    restored: int
    # They were in SQL already.
    unchanged: int


def copy_messages(messages: QuerySet[Message], *, kind: SegmentKind) -> int:
    """Copy those that have no copy yet, and return how many they were."""
    copied = 0
    for user, day, ids in _by_user_and_day(messages.filter(copy=None)):
        for records in fill_objects(_new_records(user, ids)):
            with storing(user=user, kind=kind, day=day, records=records) as segment:
                catalogue_messages(segment, records)
            copied += len(records)
            if stop_requested():
                return copied
    return copied


def _by_user_and_day(messages: QuerySet[Message]) -> Iterator[tuple[User, date, list[int]]]:
    # Messages that arrive from now on are left to the next run, so that this one ends.
    newest = Message.objects.aggregate(newest=Max("pk", default=0))["newest"]
    rows = messages.filter(pk__lte=newest).order_by("pk").values_list("created_at", "pk", "user_id")
    last = 0
    while window := list(rows.filter(pk__gt=last)[:WINDOW]):
        last = window[-1][1]
        groups = defaultdict(list)
        for created_at, pk, user_id in sorted(window):
            groups[user_id, utc_day(created_at)].append(pk)
        window.clear()
        for (user_id, day), ids in groups.items():
            yield User.objects.get(pk=user_id), day, ids


def _new_records(user: User, ids: list[int]) -> Iterator[Record]:
    for batch in chunked(ids, READ_ROWS):
        if records := message_records(Message.objects.filter(pk__in=batch), username=user.username):
            known = _archived_before(user, records)
            yield from (record for record in records if record["event_id"] not in known)


def _archived_before(user: User, records: list[Record]) -> set[str]:
    """Mark those that came back to SQL by another way than `restore`, such as a log entry that was sent twice."""
    parts = Part.objects.filter(
        conversation__user=user,
        conversation__session__in={record["session"] for record in records},
        last_at__gte=datetime.fromisoformat(records[0]["created_at"]),
        first_at__lte=datetime.fromisoformat(records[-1]["created_at"]),
    )
    known: set[str] = set()
    for part in parts:
        positions = positions_of(records)
        found = {event_id: positions[event_id] for event_id in part.event_ids & positions.keys()}
        note_copies(part.segment_id, found)
        known.update(map(str, found))
    return known


def due_messages() -> QuerySet[Message]:
    return _not_in_use(Message.objects.shown().filter(stored_at__lte=days_ago(settings.CREWKEEP_CHAT_RETENTION_DAYS)))


def due_traces() -> QuerySet[Message]:
    cutoff = days_ago(settings.CREWKEEP_RUN_RETENTION_DAYS)
    return _not_in_use(Message.objects.filter(is_trace=True, stored_at__lte=cutoff))


def remove_messages(due: QuerySet[Message], *, unreadable: list[objects.Unreadable]) -> int:
    """Return how many left SQL. One bad object must not hold up the rest, so its fault is added to `unreadable`."""
    removed = 0
    for segment in _segments_of(due):
        if stop_requested():
            break
        try:
            objects.fetch(segment.key)
            removed += _remove(due, segment)
        except objects.Unreadable as error:
            # It may be an older object, which a summary needed.
            if error.key != segment.key or not _write_again(segment):
                unreadable.append(error)
    return removed


def is_still_in_sql(segment: Segment) -> bool:
    return Message.objects.filter(copy__segment=segment).count() == segment.count


def _remove(due: QuerySet[Message], segment: Segment) -> int:
    removed = 0
    if segment.kind == SegmentKind.CHAT:
        take_from_sql(segment)
        make_cold(segment)
    # Short transactions, so that a chat never waits long for SQLite's one writer.
    for ids in chunked(list(segment.copies.order_by("pk").values_list("pk", flat=True)), BATCH_SIZE):
        batch = due.filter(pk__in=ids)
        for conversation in Conversation.objects.filter(pk__in=batch.exclude(SUMMARISED).values("conversation")):
            summarise(conversation=conversation)
        _, deleted = batch.filter(SUMMARISED).only("pk").delete()
        removed += deleted.get(Message._meta.label, 0)
    return removed


def _write_again(segment: Segment) -> bool:
    """Give up a bad object if SQL still has all that it held. The next run copies those messages afresh."""
    if not is_still_in_sql(segment):
        return False
    logger.warning("Archive object %s is unreadable, and will be written again from the database.", segment.key)
    retire(segment)
    return True


def _not_in_use(messages: QuerySet[Message]) -> QuerySet[Message]:
    runs = Run.objects.filter(status__in=UNFINISHED).values("pk")
    learning = Learning.objects.filter(status__in=UNFINISHED).values("run_id")
    return messages.exclude(run_id__in=runs).exclude(run_id__in=learning)


def _segments_of(messages: QuerySet[Message]) -> Iterator[Segment]:
    ids = sorted(messages.filter(copy__isnull=False).values_list("copy__segment", flat=True).distinct())
    for batch in chunked(ids, BATCH_SIZE):
        yield from Segment.objects.filter(pk__in=batch).order_by("pk")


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
            in_range = [each for each in messages if first <= timezone.localdate(each.message.created_at) <= last]
            for batch in chunked(in_range, BATCH_SIZE):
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
    archived = read_parts(run.user, parts.filter(segment__kind=SegmentKind.CHAT))
    # Their segment may be joined to another at any moment, so the next run of the archive notes where the copies are.
    _store(run.user, [message for _, message in archived if message.run_id == run.pk])


def _by_segment(parts: QuerySet[Part]) -> Iterator[tuple[Segment, list[Placed]]]:
    for segment in Segment.objects.filter(kind=SegmentKind.CHAT, pk__in=parts.values("segment")).order_by("day", "pk"):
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
