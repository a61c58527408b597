"""The life of a segment: draft, live, obsolete.

Its row is written before its object and deleted after it, so a crash at any point leaves no object unaccounted for.
Call these under the archive lock.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from archive import objects
from archive.models import Copy, Kind, Part, Segment
from archive.objects import Record
from archive.vectors import carry_over
from memory.batches import batches
from memory.models import Conversation, Message
from memory.recall.loading import note_change

# An object is held in memory whole, however long its records are.
MAX_CHARS = 8_000_000


def size_of(record: Record) -> int:
    return len(record["content"] if "content" in record else objects.encoder.encode(record))


def fill_objects(records: Iterable[Record]) -> Iterator[list[Record]]:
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


def list_messages(segment: Segment, records: Sequence[Record]) -> None:
    """Note which conversations and messages the segment holds."""
    by_session = defaultdict(list)
    for record in records:
        by_session[record["session"]].append(record)
    for sessions in batches(by_session):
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
    if segment.kind == Kind.CHAT and not segment.is_cold:
        with transaction.atomic():
            segment.is_cold = True
            segment.save(update_fields=["is_cold"])
            note_change(segment.user)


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
        if new.kind != Kind.JOURNAL:
            new.parts.all().delete()
            list_messages(new, records)
    carry_over(olds, new, records)


def positions_of(records: Iterable[Record]) -> dict[UUID, int]:
    return {UUID(record["event_id"]): record["position"] for record in records}


def note_copies(segment_id: int, positions: Mapping[UUID, int]) -> None:
    for batch in batches(positions):
        stored = Message.objects.filter(event_id__in=batch).values_list("pk", "event_id")
        copies = [Copy(message_id=pk, segment_id=segment_id, position=positions[event_id]) for pk, event_id in stored]
        Copy.objects.bulk_create(copies, ignore_conflicts=True)


@transaction.atomic
def retire(segment: Segment) -> None:
    """Stop relying on a segment. Those of its messages that are still in SQL count as not yet copied."""
    for rows in (segment.parts, segment.copies, segment.journals):
        rows.all().delete()
    if segment.is_cold:
        note_change(segment.user)
    segment.state, segment.is_cold, segment.embedder = Segment.State.OBSOLETE, False, ""
    segment.save(update_fields=["state", "is_cold", "embedder"])


def sweep() -> None:
    """Delete the objects that were retired, and those whose writing was interrupted."""
    for segment in Segment.objects.exclude(state=Segment.State.LIVE):
        objects.delete(segment.key)
        segment.delete()


def _part(segment: Segment, conversation_id: int, records: list[Record]) -> Part:
    times = [datetime.fromisoformat(record["created_at"]) for record in records]
    return Part(
        segment=segment,
        conversation_id=conversation_id,
        first_at=min(times),
        last_at=max(times),
        packed_ids=Part.pack(UUID(record["event_id"]) for record in records),
    )
