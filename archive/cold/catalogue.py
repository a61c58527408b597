"""The catalogue of the archive: a segment row for each object, which is a draft, then live, then obsolete.

A row is written before its object and deleted after it, so a crash at any point leaves no object unaccounted for.
Change segments only under `archive_lock`.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date, datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from more_itertools import chunked

from archive.cold import objects
from archive.cold.objects import Record
from archive.cold.vectors import carry_over
from archive.models import Copy, Part, Segment, SegmentKind
from memory.database import BATCH_SIZE
from memory.jobs.locks import Busy, exclusive
from memory.models import Conversation, Message
from memory.recall.cache import note_archive_change

# An object is held in memory whole, however long its records are.
MAX_CHARS = 8_000_000
# An operator may write a huge number for "never", and dates end at the year 1.
MAX_DAYS = 365 * 1000
POLL_SECONDS = 0.2


@contextmanager
def archive_lock(*, wait: bool = False) -> Iterator[None]:
    """Whatever writes or deletes archive objects holds this one lock, so erasure cannot race with archiving."""
    deadline = time.monotonic() + (settings.CREWKEEP_ARCHIVE_WAIT_SECONDS if wait else 0)
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(exclusive("archive"))
                break
            except Busy:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(POLL_SECONDS)
        yield


@contextmanager
def storing(*, user: User, kind: str, day: date, records: Sequence[Record]) -> Iterator[Segment]:
    """Write and verify an object, then open the transaction in which its segment goes live."""
    label, content = objects.pack(kind=kind, day=day, username=user.username, records=records)
    segment, _ = Segment.objects.get_or_create(
        key=label.key, defaults={"user": user, "kind": kind, "day": day, "count": label.count, "size": len(content)}
    )
    objects.write(label, content)
    with transaction.atomic():
        segment.state = Segment.State.LIVE
        segment.save(update_fields=["state"])
        yield segment


def catalogue_messages(segment: Segment, records: Sequence[Record]) -> None:
    """Note which conversations and messages the segment holds."""
    by_session = defaultdict(list)
    for record in records:
        by_session[record["session"]].append(record)
    for sessions in chunked(by_session, BATCH_SIZE):
        conversations = Conversation.objects.filter(user=segment.user_id, session__in=sessions)
        Part.objects.bulk_create(
            _part(segment, conversation_id, by_session[session])
            for conversation_id, session in conversations.values_list("pk", "session")
        )
    note_copies(segment.pk, positions_of(records))
    if segment.copies.count() < len(records):
        make_cold(segment)


def make_cold(segment: Segment) -> None:
    """From now on recall reads the segment, if it is one of chat messages."""
    if segment.kind == SegmentKind.CHAT and not segment.is_cold:
        with transaction.atomic():
            segment.is_cold = True
            segment.save(update_fields=["is_cold"])
            note_archive_change(segment.user)


def rewrite(olds: Sequence[Segment], records: Sequence[Record]) -> None:
    """Replace segments of one user, kind and day by one that holds these records."""
    first = olds[0]
    # Adoption gives an object to the user whom it names, and a former name may be somebody else's by now.
    records = [record | {"user": first.user.username} for record in records]
    with storing(user=first.user, kind=first.kind, day=first.day, records=records) as new:
        # Equal records have an equal key, so the new segment may be one that there already was.
        for old in (old for old in olds if old != new):
            old.journals.update(segment=new)
            retire(old)
        if new.kind != SegmentKind.JOURNAL:
            new.parts.all().delete()
            catalogue_messages(new, records)
    carry_over(olds, new, records)


@transaction.atomic
def retire(segment: Segment) -> None:
    """Stop relying on a segment. Those of its messages that are still in SQL count as not yet copied."""
    for rows in (segment.parts, segment.copies, segment.journals):
        rows.all().delete()
    if segment.is_cold:
        note_archive_change(segment.user)
    segment.state, segment.is_cold, segment.embedder = Segment.State.OBSOLETE, False, ""
    segment.save(update_fields=["state", "is_cold", "embedder"])


def sweep() -> None:
    """Delete the objects that were retired, and those whose writing was interrupted."""
    for segment in Segment.objects.exclude(state=Segment.State.LIVE):
        objects.delete(segment.key)
        segment.delete()


def note_copies(segment_id: int, positions: Mapping[UUID, int]) -> None:
    for batch in chunked(positions, BATCH_SIZE):
        stored = Message.objects.filter(event_id__in=batch).values_list("pk", "event_id")
        copies = [Copy(message_id=pk, segment_id=segment_id, position=positions[event_id]) for pk, event_id in stored]
        Copy.objects.bulk_create(copies, ignore_conflicts=True)


def positions_of(records: Iterable[Record]) -> dict[UUID, int]:
    return {UUID(record["event_id"]): record["position"] for record in records}


def fill_objects(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Group the records into as many at a time as one object holds."""
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += size_of(record)
        if len(batch) >= settings.CREWKEEP_ARCHIVE_BATCH_SIZE or size >= MAX_CHARS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def size_of(record: Record) -> int:
    return len(record["content"] if "content" in record else objects.encoder.encode(record))


def days_ago(days: int) -> datetime:
    return timezone.now() - timedelta(days=min(days, MAX_DAYS))


def _part(segment: Segment, conversation_id: int, records: list[Record]) -> Part:
    times = [datetime.fromisoformat(record["created_at"]) for record in records]
    return Part(
        segment=segment,
        conversation_id=conversation_id,
        first_at=min(times),
        last_at=max(times),
        packed_ids=Part.pack(UUID(record["event_id"]) for record in records),
    )
