"""Logging messages without waiting for a commit: agent traces, and chats that happen in other programs."""

import logging
from collections.abc import Iterable

from celery import current_app
from django.db import connection
from kombu.exceptions import OperationalError
from redis import RedisError

from memory import redis_server
from memory.chats import stream
from memory.chats.entries import Entry, encode, to_fields
from memory.chats.messages import store_and_index
from memory.jobs import Queue
from memory.models.chats import Conversation, Message

logger = logging.getLogger(__name__)


def log_messages(*, conversation: Conversation, entries: Iterable[Entry]) -> None:
    """Log all of the entries, or refuse them all. Once this returns, they survive the death of any process."""
    rows = [to_fields(conversation, entry) for entry in entries]
    redis = redis_server.client()
    # Inside a transaction the commit is paid for already, and the flusher might not see the conversation yet.
    if redis is not None and not connection.in_atomic_block:
        try:
            if stream.append(redis, conversation.user_id, [encode(row) for row in rows]):
                _request_flush()
            return
        except RedisError as error:
            # Redis may have taken them before it failed. Their event ids keep them from being doubled.
            logger.warning("Writing the chat log straight to the database, because Redis failed: %s", error)
    store_and_index([Message(**row) for row in rows])


def _request_flush() -> None:
    try:
        # A request that has waited this long has been overtaken by a scheduled flush.
        current_app.send_task("crewkeep.flush_logs", queue=str(Queue.MAINTENANCE), expires=10)
    except OperationalError as error:
        logger.warning("The chat log waits for its next scheduled flush: %s", error)
