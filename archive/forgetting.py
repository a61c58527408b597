"""Carries a `forget` into the archive. A job rewrites the objects, and readers leave the text out until it has."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.db import transaction

from archive import objects
from archive.catalogue import list_messages, retire, storing, sweep
from archive.history import find_part
from archive.locking import archive_lock
from archive.models import Kind, Redaction, Segment
from archive.objects import Record, Unreadable
from archive.reading import Censor
from memory.chats.forgetting import forget_texts
from memory.jobs import Lease, enqueue
from memory.jobs.locks import Busy
from memory.models import Message
from pipelines.learning.forgetting import forget_in_runs

BUSY_SECONDS = 10


def forget_in_archive(
    *,
    user: User | None,
    texts: Sequence[str],
    run_ids: Iterable[UUID],
    event_ids: Iterable[UUID] = (),
    keep_messages: bool = False,
    said_before: datetime | None = None,
    **_: Any,
) -> None:
    """Queued even if nothing is archived yet, because the old text may be on its way there at this moment."""
    runs = list(map(str, run_ids))
    for reader in [user] if user else User.objects.filter(runs__in=runs).distinct():
        redaction = Redaction.objects.create(
            user=reader,
            texts=list(texts),
            event_ids=list(map(str, event_ids)),
            run_ids=runs,
            keep_messages=keep_messages,
            said_before=said_before,
        )
        enqueue(redaction)


def is_archived(*, user: User, event_id: UUID, **_: Any) -> bool:
    return find_part(user=user, event_id=event_id) is not None


def perform(lease: Lease[Redaction]) -> None:
    try:
        with archive_lock():
            lease.check()
            if unreadable := _apply(lease.job):
                raise unreadable[0]
            with lease.guard():
                lease.finish()
                lease.job.row().delete()
    except Busy:
        lease.hand_back(BUSY_SECONDS)


def apply_redactions() -> list[Unreadable]:
    """Do, under the archive lock, those whose job has failed or has not had its turn."""
    unreadable = []
    for redaction in Redaction.objects.select_related("user").order_by("pk"):
        if faults := _apply(redaction):
            unreadable += faults
        else:
            redaction.delete()
    return unreadable


def _apply(redaction: Redaction) -> list[Unreadable]:
    if redaction.user.segments.exists():
        _add_archived_messages(redaction)
        _add_archived_runs(redaction)
        _scrub_summaries(redaction)
    censor, unreadable = Censor(redaction), []
    for segment in redaction.user.segments.live():
        try:
            records = objects.read(segment.key)
        except Unreadable as error:
            unreadable.append(error)
            continue
        if (kept := censor.records(segment.kind, records)) != records:
            _replace(segment, kept)
    sweep()
    return unreadable


def _add_archived_messages(redaction: Redaction) -> None:
    """`forget` could not read the messages that have left SQL, so it knew neither their text nor their answers."""
    if not (redaction.event_ids or redaction.said_before):
        return
    is_chosen = Censor(redaction).is_chosen
    chosen = [message for message in _records(redaction, Kind.CHAT) if is_chosen(message)]
    if runs := {message["run_id"] for message in chosen if message["role"] == Message.Role.USER} - {None}:
        in_sql = set(map(str, redaction.user.messages.filter(run_id__in=runs).values_list("event_id", flat=True)))
        answers = (message for message in _records(redaction, Kind.CHAT) if message["run_id"] in runs)
        chosen += [message for message in answers if message["event_id"] not in in_sql]
    redaction.event_ids = list({*redaction.event_ids, *(message["event_id"] for message in chosen)})
    redaction.texts = list({*redaction.texts, *(message["content"] for message in chosen)})


def _add_archived_runs(redaction: Redaction) -> None:
    """Scrub in SQL the runs that `forget` missed: those with an archived journal, or that knew an archived text."""
    knew = Censor(redaction).knew
    runs = {UUID(journal["run_id"]) for journal in _records(redaction, Kind.JOURNAL) if knew(journal)}
    user, texts = redaction.user, redaction.texts
    with transaction.atomic():
        runs = forget_in_runs(user=user, texts=texts, run_ids=runs, keep_messages=redaction.keep_messages)
        redaction.run_ids = list({*redaction.run_ids, *map(str, runs)})
        redaction.save(update_fields=["texts", "event_ids", "run_ids"])


def _scrub_summaries(redaction: Redaction) -> None:
    """A summary cannot be made again without its archived messages, so what it quotes of them is blanked."""
    restates = Censor(redaction).restates
    answers = (
        [each["content"] for each in _records(redaction, Kind.CHAT) if restates(each)] if redaction.run_ids else []
    )
    forget_texts(user=redaction.user, texts=[*redaction.texts, *answers])


def _records(redaction: Redaction, kind: Kind) -> Iterator[Record]:
    for segment in redaction.user.segments.live().filter(kind=kind):
        # The rewriting reports it.
        with suppress(Unreadable):
            yield from objects.read(segment.key)


def _replace(old: Segment, records: list[Record]) -> None:
    if not records:
        retire(old)
        return
    with storing(user=old.user, kind=old.kind, day=old.day, records=records) as new:
        old.journals.update(segment=new)
        retire(old)
        if new.kind != Kind.JOURNAL:
            list_messages(new, records)
