"""Compares the catalogue with storage.

`verify` reads every object back and checks its checksum, and changes nothing. `adopt_objects` makes the catalogue match
storage, for a database that is new or older than the archive, and deletes no record.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Q
from more_itertools import chunked

from archive.cold import objects
from archive.cold.catalogue import archive_lock, catalogue_messages, retire
from archive.cold.journals import take_over
from archive.cold.messages import is_still_in_sql
from archive.cold.objects import Label, Record
from archive.models import Segment, SegmentKind
from memory.chats.conversations import get_conversation, note_contributions
from memory.database import BATCH_SIZE
from memory.errors import Unavailable
from memory.models.chats import REMINDER, Role
from memory.users import get_user

ADOPT = "`crewkeep archive --adopt`"


@dataclass(frozen=True)
class Defect:
    key: str
    problem: str
    advice: str


@dataclass(frozen=True)
class Verified:
    verified: int
    problems: tuple[Defect, ...]


@dataclass(frozen=True)
class Adopted:
    adopted: int
    # The catalogue listed them, and storage does not have them.
    dropped: int
    unreadable: tuple[str, ...]


def verify(*, track: Callable[[list[str]], Iterable[str]] = iter) -> Verified:
    # The lock is held for the listing only, so that hours of reading hold up neither archiving nor erasure.
    with archive_lock(wait=True):
        keys = list(Segment.objects.live().order_by("key").values_list("key", flat=True))
        strangers = list(_not_in_catalogue())
    findings = []
    for key in track(keys):
        if finding := _check(key):
            findings.append(finding)
    return Verified(verified=len(keys) - len(findings), problems=(*findings, *strangers))


def require_sound() -> Verified:
    """For the scheduled job, which must fail for anybody to hear of a problem."""
    result = verify()
    if result.problems:
        raise Unavailable(
            f"Archive objects with a problem: {len(result.problems):,}. `crewkeep archive --verify` lists them."
        )
    return result


def adopt_objects() -> Adopted:
    """Call it under the archive lock."""
    # Oldest first, so that the last version of a run's journal is the one that counts.
    stored = {each.key: (label, each.size) for label, each in sorted(objects.stored_objects(), key=_age)}
    known = set(Segment.objects.values_list("key", flat=True))
    gone = known - stored.keys()
    for keys in chunked(gone, BATCH_SIZE):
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


def _check(key: str) -> Defect | None:
    try:
        objects.fetch(key)
    except objects.Unreadable as error:
        if segment := Segment.objects.live().filter(key=key).first():
            return Defect(key, error.problem, _advice(segment, is_missing=error.problem == "missing"))
    return None


def _advice(segment: Segment, *, is_missing: bool) -> str:
    command = ADOPT if is_missing else f"delete it and run {ADOPT}"
    if is_still_in_sql(segment):
        return f"The database still has all of it. To write it again: {command}."
    return f"Put it back from a copy of the storage. To give up its {segment.count:,} records: {command}."


def _not_in_catalogue() -> Iterable[Defect]:
    for keys in chunked((stored.key for _, stored in objects.stored_objects()), BATCH_SIZE):
        known = set(Segment.objects.filter(key__in=keys).values_list("key", flat=True))
        yield from (Defect(key, "unknown to the database", f"Run {ADOPT}.") for key in keys if key not in known)


def _age(pair: tuple[Label, objects.StoredObject]) -> datetime:
    return pair[1].modified_at


@transaction.atomic
def _adopt(label: Label, size: int, records: Sequence[Record]) -> None:
    user = get_user(records[0]["user"])
    segment = Segment.objects.create(
        user=user, kind=label.kind, day=label.day, key=label.key, count=label.count, size=size, state=Segment.State.LIVE
    )
    if segment.kind == SegmentKind.JOURNAL:
        take_over(segment, records)
    else:
        _open_conversations(user, records, is_activity=segment.kind == SegmentKind.CHAT)
        catalogue_messages(segment, records)
    if segment.kind == SegmentKind.CHAT:
        _note_authors(user, records)


def _open_conversations(user: User, records: Sequence[Record], *, is_activity: bool) -> None:
    # Records are in order of time, so each session's last one wins.
    for session, said in {record["session"]: record["created_at"] for record in records}.items():
        conversation = get_conversation(user=user, session=session)
        if is_activity:
            said_at = datetime.fromisoformat(said)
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
