"""The hot window: a conversation's latest messages and its working state, kept in Redis while it is in use.

Redis holds a copy of what SQL said at one revision of the conversation. A copy of any other revision is ignored, so no
writer has to reach Redis to make its write seen.
"""

import json
import logging
from dataclasses import dataclass, replace
from typing import Any

from django.conf import settings
from redis import Redis, RedisError

from memory import provenance, redis_server
from memory.chats import stream
from memory.chats.entries import decode, encode
from memory.chats.transcripts import hand_out, with_pending
from memory.models.chats import Conversation, Message

logger = logging.getLogger(__name__)

FORMAT = 2
COLUMNS = (
    "id",
    "user_id",
    "conversation_id",
    "event_id",
    "source_id",
    "role",
    "name",
    "content",
    "run_id",
    "created_at",
)


@dataclass(frozen=True)
class Window:
    messages: list[Message]
    state: dict[str, Any]
    state_authors: dict[str, str]


def read_window(*, conversation: Conversation) -> Window:
    """The latest messages, oldest first and unflushed ones included, with the working state."""
    pending = [
        message
        for message in stream.pending_messages(conversation.user_id)
        if message.conversation_id == conversation.pk and not message.is_trace
    ]
    stored = _read(conversation)
    latest = with_pending(stored.messages, pending)[-settings.CREWKEEP_WINDOW_MESSAGES :]
    provenance.seen(provenance.notes(conversation.pk, stored.state, stored.state_authors))
    return replace(stored, messages=hand_out(latest))


def warm(conversation: Conversation) -> None:
    """Fill the window after a write, for the worker that is about to read it."""
    if redis_server.client() is not None:
        _read(conversation)


def drop_windows(redis: Redis, user_id: int) -> int:
    keys = list(redis.scan_iter(_key(user_id, "*"), count=1000))
    if keys:
        redis.delete(*keys)
    return len(keys)


def _read(conversation: Conversation) -> Window:
    if (redis := redis_server.client()) is not None:
        try:
            return _through(redis, conversation)
        except RedisError as error:
            logger.warning("Reading a conversation from the database, because Redis failed: %s", error)
    return _window(_snapshot(conversation))


def _through(redis: Redis, conversation: Conversation) -> Window:
    # The revision is read before the messages, so a copy can be newer than it claims but never older.
    revision = Conversation.objects.values_list("revision", flat=True).get(pk=conversation.pk).hex
    key, seconds = _key(conversation.user_id, conversation.pk), settings.CREWKEEP_WINDOW_SECONDS
    cached: Any = redis.getex(key, ex=seconds)
    snapshot = json.loads(cached or "{}")
    if (snapshot.get("format"), snapshot.get("revision")) == (FORMAT, revision):
        return _window(snapshot)
    snapshot = _snapshot(conversation)
    redis.set(key, json.dumps({"format": FORMAT, "revision": revision, **snapshot}, ensure_ascii=False), ex=seconds)
    return _window(snapshot)


def _snapshot(conversation: Conversation) -> dict[str, Any]:
    latest = conversation.messages.said().oldest_first().reverse()[: settings.CREWKEEP_WINDOW_MESSAGES]
    return {
        "messages": [encode(dict(row)) for row in reversed(latest.values(*COLUMNS))],
        **Conversation.objects.values("state", "state_authors").get(pk=conversation.pk),
    }


def _window(snapshot: dict[str, Any]) -> Window:
    messages = [decode(payload) for payload in snapshot["messages"]]
    return Window(messages, snapshot["state"], snapshot["state_authors"])


def _key(user_id: int, conversation_id: int | str) -> str:
    return redis_server.key("chats", "user", user_id, "window", conversation_id)
