"""Moving log entries from the stream to SQL. Safe to interrupt anywhere, and to run in several processes at once."""

import logging
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError, transaction
from redis import RedisError

from memory import redis_server
from memory.chats import stream
from memory.chats.entries import decode
from memory.chats.messages import store_and_index
from memory.errors import InvalidInput
from memory.models.chats import RejectedMessage
from memory.text import storable

logger = logging.getLogger(__name__)

BATCH_SIZE = 500
# Faults of a row. Any other, such as a database that is down, leaves the entries in the stream for the next flush.
ROW_FAULTS = (InvalidInput, IntegrityError, DataError, ValidationError, ValueError, TypeError)


@dataclass(frozen=True)
class Flushed:
    stored: int = 0
    rejected: int = 0


def flush() -> Flushed:
    """Store what was waiting at the start. Later entries are left to the next flush, so that this one ends."""
    if (redis := redis_server.client()) is None:
        return Flushed()
    stored = rejected = 0
    for _ in range(0, stream.backlog().entries, BATCH_SIZE):
        entries = stream.head(redis, BATCH_SIZE)
        flushed = _store(entries)
        stream.acknowledge(redis, entries)
        stored += flushed.stored
        rejected += flushed.rejected
    return Flushed(stored, rejected)


def flush_user(*, user: User) -> None:
    """Store one user's entries in the caller's transaction, which can then treat them like any other message."""
    if (redis := redis_server.client()) is None:
        return
    try:
        entries = stream.waiting_for(redis, user.pk)
    except RedisError as error:
        logger.warning("Unflushed messages are out of reach, because Redis failed: %s", error)
        return
    # A foreign key is checked only at the commit, where an orphan would fail the caller's whole transaction.
    conversations = set(user.conversations.values_list("pk", flat=True))
    entries = [entry for entry in entries if _conversation_id(entry) in conversations]
    _store(entries)
    transaction.on_commit(lambda: stream.acknowledge(redis, entries), robust=True)


def _store(entries: list[stream.Waiting]) -> Flushed:
    try:
        return Flushed(stored=store_and_index([decode(entry.payload) for entry in entries]))
    except ROW_FAULTS as error:
        if len(entries) == 1:
            return Flushed(rejected=_set_aside(entries[0], error))
    middle = len(entries) // 2
    first, second = _store(entries[:middle]), _store(entries[middle:])
    return Flushed(first.stored + second.stored, first.rejected + second.rejected)


def _conversation_id(entry: stream.Waiting) -> int | None:
    try:
        return decode(entry.payload).conversation_id
    except InvalidInput:
        return None


def _set_aside(entry: stream.Waiting, error: Exception) -> int:
    if entry.user_id is not None and not User.objects.filter(pk=entry.user_id).exists():
        return 0  # The user was erased meanwhile, and nothing of theirs may be kept.
    reason = str(error)
    if isinstance(error, IntegrityError):
        reason = f"The database refused it; its conversation may have been deleted: {error}"
    RejectedMessage.objects.get_or_create(
        entry_id=entry.entry_id,
        defaults={
            "user_id": entry.user_id,
            "payload": storable(entry.payload.decode(errors="backslashreplace")),
            "reason": storable(reason),
        },
    )
    logger.error("Set aside log entry %s: %s", entry.entry_id, type(error).__name__)
    return 1
