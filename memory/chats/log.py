"""Logging messages without waiting for a commit: agent traces, and chats that happen in other programs.

With Redis, `log_messages` adds entries to a stream and `flush` moves them to SQL in batches. A flush may be interrupted
anywhere, and several may run at once. Without Redis, the messages go straight to SQL.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

from celery import current_app
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError, connection, transaction
from kombu.exceptions import OperationalError
from redis import RedisError

from memory import redis_server
from memory.chats.conversations import drop_windows, store_and_index
from memory.chats.entries import (
    Entry,
    WaitingEntry,
    acknowledge,
    append_to_stream,
    backlog,
    decode_message,
    encode_message,
    oldest_waiting,
    to_fields,
    waiting_for,
)
from memory.database import BATCH_SIZE
from memory.errors import InvalidInput, Unavailable
from memory.jobs.job import Queue
from memory.models.chats import Conversation, Message, RejectedMessage
from memory.text import storable

logger = logging.getLogger(__name__)

# Faults of a row. Any other, such as a database that is down, leaves the entries in the stream for the next flush.
ROW_FAULTS = (InvalidInput, IntegrityError, DataError, ValidationError, ValueError, TypeError)


@dataclass(frozen=True)
class Flushed:
    stored: int = 0
    rejected: int = 0


@dataclass(frozen=True)
class ErasedFromRedis:
    pending_entries: int = 0
    windows: int = 0


def log_messages(*, conversation: Conversation, entries: Iterable[Entry]) -> None:
    """Log all of the entries, or refuse them all. Once this returns, they survive the death of any process."""
    rows = [to_fields(conversation, entry) for entry in entries]
    redis = redis_server.client()
    # Inside a transaction the commit is paid for already, and the flusher might not see the conversation yet.
    if redis is not None and not connection.in_atomic_block:
        try:
            if append_to_stream(redis, conversation.user_id, [encode_message(row) for row in rows]):
                _request_flush()
            return
        except RedisError as error:
            # Redis may have taken them before it failed. Their event ids keep them from being doubled.
            logger.warning("Writing the chat log straight to the database, because Redis failed: %s", error)
    store_and_index([Message(**row) for row in rows])


def flush() -> Flushed:
    """Store what was waiting at the start. Later entries are left to the next flush, so that this one ends."""
    redis = redis_server.client()
    if redis is None:
        return Flushed()
    stored = rejected = 0
    for _ in range(0, backlog().entries, BATCH_SIZE):
        entries = oldest_waiting(redis, BATCH_SIZE)
        flushed = _store(entries)
        acknowledge(redis, entries)
        stored += flushed.stored
        rejected += flushed.rejected
    return Flushed(stored, rejected)


def flush_user(*, user: User) -> None:
    """Store one user's entries in the caller's transaction, which can then treat them like any other message."""
    redis = redis_server.client()
    if redis is None:
        return
    try:
        entries = waiting_for(redis, user.pk)
    except RedisError as error:
        logger.warning("Unflushed messages are out of reach, because Redis failed: %s", error)
        return
    # A foreign key is checked only at the commit, where an orphan would fail the caller's whole transaction.
    conversations = set(user.conversations.values_list("pk", flat=True))
    entries = [entry for entry in entries if _conversation_id(entry) in conversations]
    _store(entries)
    transaction.on_commit(lambda: acknowledge(redis, entries), robust=True)


def erase_from_redis(*, user_id: int) -> ErasedFromRedis:
    """Drop the user's unflushed entries and hot windows. It takes an id, so it works after the row is gone too."""
    redis = redis_server.client()
    if redis is None:
        return ErasedFromRedis()
    try:
        entries = waiting_for(redis, user_id)
        acknowledge(redis, entries)
        return ErasedFromRedis(pending_entries=len(entries), windows=drop_windows(redis, user_id))
    except RedisError as error:
        raise Unavailable(f"Redis may still hold this user's messages. Start it and erase again: {error}") from error


def _request_flush() -> None:
    try:
        # A request that has waited this long has been overtaken by a scheduled flush.
        current_app.send_task("crewkeep.flush_logs", queue=str(Queue.MAINTENANCE), expires=10)
    except OperationalError as error:
        logger.warning("The chat log waits for its next scheduled flush: %s", error)


def _store(entries: list[WaitingEntry]) -> Flushed:
    """A batch that fails is halved again and again, until the bad entries stand alone and can be set aside."""
    try:
        return Flushed(stored=store_and_index([decode_message(entry.payload) for entry in entries]))
    except ROW_FAULTS as error:
        if len(entries) == 1:
            return Flushed(rejected=_set_aside(entries[0], error))
    middle = len(entries) // 2
    first, second = _store(entries[:middle]), _store(entries[middle:])
    return Flushed(first.stored + second.stored, first.rejected + second.rejected)


def _conversation_id(entry: WaitingEntry) -> int | None:
    try:
        return decode_message(entry.payload).conversation_id
    except InvalidInput:
        return None


def _set_aside(entry: WaitingEntry, error: Exception) -> int:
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
