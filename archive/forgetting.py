"""Carries a `forget` into the archive. A job rewrites the objects, and readers leave the text out until it has."""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction

from archive import objects
from archive.catalogue import list_messages, retire, storing, sweep
from archive.history import PARTS, archived_messages, find_part
from archive.locking import archive_lock
from archive.models import Kind, Part, Redaction, Segment
from archive.objects import Record
from archive.reading import Censor
from memory.chats.forgetting import forget_texts
from memory.jobs import Lease, enqueue
from memory.jobs.locks import Busy

BUSY_SECONDS = 10


def forget_in_archive(
    *, user: User | None, texts: Sequence[str], run_ids: Sequence[UUID], event_ids: Iterable[UUID] = (), **_: Any
) -> None:
    """Queued even if nothing is archived yet, because the old text may be on its way there at this moment."""
    readers = [user] if user else User.objects.filter(runs__in=run_ids).distinct()
    for reader in readers:
        enqueue(Redaction.objects.create(user=reader, texts=list(texts), event_ids=list(map(str, event_ids))))


def is_archived(*, user: User | None, event_id: UUID, **_: Any) -> bool:
    return user is not None and find_part(user=user, event_id=event_id) is not None


def perform(lease: Lease[Redaction]) -> None:
    try:
        with archive_lock():
            if redaction := Redaction.objects.filter(pk=lease.job.pk).first():
                _apply(redaction)
            with lease.guard():
                lease.finish()
                lease.job.row().delete()
    except Busy:
        lease.hand_back(BUSY_SECONDS)


def apply_redactions(*, unreadable: list[objects.Unreadable]) -> None:
    """Do, under the archive lock, those whose job has failed or has not had its turn."""
    for redaction in Redaction.objects.select_related("user").order_by("pk"):
        try:
            _apply(redaction)
            redaction.delete()
        except objects.Unreadable as error:
            unreadable.append(error)


def _apply(redaction: Redaction) -> None:
    sweep()
    _widen(redaction)
    censor = Censor([redaction])
    chats = {part.segment_id for part in _parts_holding(redaction)}
    for segment in redaction.user.segments.live():
        if segment.kind != Kind.CHAT or segment.pk in chats:
            records = objects.read(segment.key)
            if (kept := censor.records(segment.kind, records)) != records:
                _replace(segment, kept)
    sweep()


def _parts_holding(redaction: Redaction) -> list[Part]:
    wanted = set(map(UUID, redaction.event_ids))
    parts = Part.objects.filter(conversation__user=redaction.user_id).iterator(PARTS) if wanted else []
    return [part for part in parts if part.event_ids & wanted]


def _widen(redaction: Redaction) -> None:
    """Add what `forget` could not see in SQL: the text of archived messages, and the answers to them."""
    conversations = {part.conversation_id for part in _parts_holding(redaction)}
    parts = Part.objects.filter(conversation__in=conversations, segment__kind=Kind.CHAT)
    messages = archived_messages(parts.select_related("segment", "conversation"), censor=Censor([]))
    ids = set(map(UUID, redaction.event_ids))
    sources = {message.event_id for message in messages if message.event_id in ids and message.role == "user"}
    runs = {message.run_id for message in messages if message.event_id in sources} - {None}
    in_sql = set(redaction.user.messages.filter(run_id__in=runs).values_list("event_id", flat=True))
    ids |= {message.event_id for message in messages if message.run_id in runs} - in_sql
    texts = {message.content for message in messages if message.event_id in ids}.difference(redaction.texts)
    with transaction.atomic():
        redaction.event_ids, redaction.texts = list(map(str, ids)), [*redaction.texts, *texts]
        redaction.save(update_fields=["event_ids", "texts"])
        if texts:
            forget_texts(user=redaction.user, texts=texts)


def _replace(old: Segment, records: list[Record]) -> None:
    if not records:
        retire(old)
        return
    with storing(user=old.user, kind=old.kind, day=old.day, records=records) as new:
        old.journals.update(segment=new)
        retire(old)
        if new.kind != Kind.JOURNAL:
            list_messages(new, records)
