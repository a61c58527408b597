"""Makes the catalogue match storage, for a database that is new or older than the archive. It deletes no record."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q

from archive import objects
from archive.catalogue import list_messages, retire
from archive.journals import take_over
from archive.models import Kind, Segment
from archive.objects import Label, Record
from memory.batches import batches
from memory.chats.conversations import get_conversation
from memory.chats.messages import note_contributions
from memory.models.chats import REMINDER, Role
from memory.users import get_user


@dataclass(frozen=True)
class Adopted:
    adopted: int
    # The catalogue listed them, and storage does not have them.
    dropped: int
    unreadable: tuple[str, ...]


def adopt_objects() -> Adopted:
    """Call it under the archive lock."""
    # Oldest first, so that the last version of a run's journal is the one that counts.
    stored = {each.key: (label, each.size) for label, each in sorted(objects.stored_objects(), key=_age)}
    known = set(Segment.objects.values_list("key", flat=True))
    gone = known - stored.keys()
    for keys in batches(gone):
        for segment in Segment.objects.filter(key__in=keys):
            retire(segment)
            objects.delete(segment.key)
            segment.delete()
    adopted, unreadable = 0, []
    for key, (label, size) in stored.items():
        if key not in known:
            try:
                _adopt(label, size, objects.read(key))
                adopted += 1
            except objects.Unreadable:
                unreadable.append(key)
    return Adopted(adopted=adopted, dropped=len(gone), unreadable=tuple(unreadable))


def _age(pair: tuple[Label, objects.StoredObject]) -> datetime:
    return pair[1].modified_at


@transaction.atomic
def _adopt(label: Label, size: int, records: Sequence[Record]) -> None:
    user = get_user(records[0]["user"])
    segment = Segment.objects.create(
        user=user, kind=label.kind, day=label.day, key=label.key, count=label.count, size=size, state=Segment.State.LIVE
    )
    if segment.kind == Kind.JOURNAL:
        take_over(segment, records)
    else:
        _open_conversations(user, records, is_activity=segment.kind == Kind.CHAT)
        list_messages(segment, records)
    if segment.kind == Kind.CHAT:
        _note_authors(user, records)


def _open_conversations(user: User, records: Sequence[Record], *, is_activity: bool) -> None:
    # Records are in order of time, so each session's last one wins.
    for session, said in {record["session"]: record["created_at"] for record in records}.items():
        conversation, said_at = get_conversation(user=user, session=session), datetime.fromisoformat(said)
        if is_activity:
            row = user.conversations.filter(Q(active_at=None) | Q(active_at__lt=said_at), pk=conversation.pk)
            row.update(active_at=said_at)


def _note_authors(user: User, records: Sequence[Record]) -> None:
    """Nothing says which run set a reminder that has no row, so its own id stands for a run that is lost."""
    conversations = dict(user.conversations.values_list("session", "pk"))
    reminders = {str(event_id): run_id for event_id, run_id in user.reminders.values_list("event_id", "run")}
    pairs = []
    for record in records:
        author = record["run_id"]
        if not author and record["name"] == REMINDER:
            author = reminders.get(record["event_id"], record["event_id"])
        if author and record["role"] != Role.USER:
            pairs.append((conversations[record["session"]], author))
    note_contributions(pairs)
