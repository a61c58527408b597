"""Copies messages into the archive. Each is marked by itself, so one that arrives late for its day is copied too."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime

from django.contrib.auth.models import User
from django.db.models import Max, QuerySet

from archive.catalogue import fill_objects, list_messages, note_copies, positions_of, storing
from archive.models import Kind, Part
from archive.objects import Record
from archive.records import message_records, utc_day
from memory.batches import batches
from memory.jobs import shutdown
from memory.models import Message

# How many messages are sorted into objects at a time. Only their ids are held.
WINDOW = 50_000
READ_ROWS = 250


def copy_messages(messages: QuerySet[Message], *, kind: Kind) -> int:
    """Copy those that have no copy yet, and return how many they were."""
    copied = 0
    for user, day, ids in _groups(messages.filter(copy=None)):
        for records in fill_objects(_new_records(user, ids)):
            with storing(user=user, kind=kind, day=day, records=records) as segment:
                list_messages(segment, records)
            copied += len(records)
            if shutdown.requested():
                return copied
    return copied


def _groups(messages: QuerySet[Message]) -> Iterator[tuple[User, date, list[int]]]:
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
    for batch in batches(ids, READ_ROWS):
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
