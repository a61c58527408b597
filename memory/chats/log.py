"""Logging messages without waiting for a commit: agent traces, and chats that happen in other programs."""

import logging
from collections.abc import Iterable

from django.db import connection
from kombu.exceptions import OperationalError
from redis import RedisError

from memory import redis_server
from memory.chats import stream
from memory.chats.entries import Entry, encode, to_fields
from memory.chats.messages import store_and_index
from memory.models.chats import Conversation, Message
from memory.tasks import flush_chat_log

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
        flush_chat_log.apply_async(retry=False)
    except OperationalError as error:
        logger.warning("The chat log waits for its next scheduled flush: %s", error)
