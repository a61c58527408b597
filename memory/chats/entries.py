"""Log entries: messages on their way to SQL, and the Redis Stream in which they wait for their flush.

An entry is acknowledged by deleting it, and only after its row has committed. Whoever reads the stream first and SQL
second therefore finds every message. A flusher that dies leaves nothing to reclaim, since the next starts at the head.
"""

import json
import logging
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.conf import settings
from django.utils import timezone
from redis import Redis, RedisError
from redis.commands.core import Script

from memory import provenance, redis_server
from memory.errors import InvalidInput
from memory.models.chats import LABEL_LENGTH, Conversation, Message, Role, check_length, clean_label, clean_role
from memory.text import storable

logger = logging.getLogger(__name__)

FORMAT = 1

# Adds the entries and indexes them by user. Replies 1 to the one caller who should ask for an early flush.
APPEND = """
for i = 3, #ARGV do
    redis.call('SADD', KEYS[2], redis.call('XADD', KEYS[1], '*', 'user', ARGV[1], 'message', ARGV[i]))
end
if redis.call('XLEN', KEYS[1]) >= tonumber(ARGV[2]) and redis.call('SET', KEYS[3], 1, 'NX', 'EX', 2) then
    return 1
end
return 0
"""

_encoder = json.JSONEncoder(default=str, ensure_ascii=False, separators=(",", ":"))


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """A message to log. Entries with the same `event_id` are stored once, so a caller may safely send one again."""

    role: str
    content: str
    name: str = ""
    source_id: str = ""
    is_trace: bool = False
    run_id: uuid.UUID | None = None
    event_id: uuid.UUID = field(default_factory=uuid.uuid4)
    created_at: datetime = field(default_factory=timezone.now)


@dataclass(frozen=True)
class WaitingEntry:
    entry_id: str
    user_id: int | None
    payload: bytes


@dataclass(frozen=True)
class Backlog:
    entries: int = 0
    oldest: datetime | None = None


def imported_event_id(*, username: str, session: str, source_id: str) -> uuid.UUID:
    """The identity of a message from outside, which is the same wherever and however often it is imported."""
    return uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(["crewkeep:message", username, session, source_id]))


def to_fields(conversation: Conversation, entry: Entry) -> dict[str, Any]:
    """The columns of an entry's row, checked and cleaned so that any database takes them."""
    content, name = entry.content, entry.name
    if entry.is_trace:
        # A run must not fail over its own log. Its journal has the whole text.
        content, name = content[: settings.CREWKEEP_MAX_MESSAGE_CHARS], name[:LABEL_LENGTH]
    check_length(content)
    if entry.created_at.tzinfo is None:
        raise InvalidInput("The time of a message needs a time zone.")
    return {
        "user_id": conversation.user_id,
        "conversation_id": conversation.pk,
        "event_id": entry.event_id,
        "source_id": clean_label(entry.source_id, "id"),
        "role": clean_role(entry.role),
        "name": clean_label(name, "name"),
        "content": storable(content),
        "is_trace": entry.is_trace,
        # A reply that a crew's own code logs was written in its run, like any other.
        "run_id": entry.run_id or (None if entry.role == Role.USER else provenance.author()),
        "created_at": entry.created_at,
    }


def encode_message(fields: dict[str, Any]) -> str:
    return _encoder.encode({"format": FORMAT, **fields})


def decode_message(payload: str | bytes) -> Message:
    """The unsaved row that `encode_message` described."""
    try:
        fields = json.loads(payload)
        found = fields.pop("format")
        if found != FORMAT:
            raise ValueError(f"its format is {found!r}, and this version reads {FORMAT}")
        fields["event_id"] = uuid.UUID(fields["event_id"])
        fields["run_id"] = fields["run_id"] and uuid.UUID(fields["run_id"])
        fields["created_at"] = datetime.fromisoformat(fields["created_at"])
        return Message(**fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InvalidInput(f"The log entry cannot be read: {error!r}") from error


def append_to_stream(redis: Redis, user_id: int, payloads: Sequence[str]) -> bool:
    """Add all of the payloads at once, and say whether a flush is now due."""
    keys = [_stream_key(), _pending_key(user_id), _flush_requested_key()]
    return bool(_append_script(redis)(keys, [user_id, settings.CREWKEEP_LOG_FLUSH_ROWS, *payloads]))


def oldest_waiting(redis: Redis, count: int) -> list[WaitingEntry]:
    return _parse_entries(redis.xrange(_stream_key(), count=count))


def waiting_for(redis: Redis, user_id: int) -> list[WaitingEntry]:
    entry_ids: Any = redis.smembers(_pending_key(user_id))
    with redis.pipeline(transaction=False) as pipeline:
        for entry_id in sorted(entry_ids, key=lambda entry_id: [int(part) for part in entry_id.split(b"-")]):
            pipeline.xrange(_stream_key(), entry_id, entry_id)
        return _parse_entries([entry for found in pipeline.execute() for entry in found])


def acknowledge(redis: Redis, entries: Sequence[WaitingEntry]) -> None:
    if not entries:
        return
    with redis.pipeline() as pipeline:
        pipeline.xdel(_stream_key(), *(entry.entry_id for entry in entries))
        for user_id in {entry.user_id for entry in entries}:
            pipeline.srem(_pending_key(user_id), *(entry.entry_id for entry in entries if entry.user_id == user_id))
        pipeline.delete(_flush_requested_key())
        pipeline.execute()


def pending_messages(user_id: int) -> list[Message]:
    """One user's entries as unsaved rows. While Redis is down there are none to be had."""
    redis = redis_server.client()
    if redis is None:
        return []
    try:
        entries = waiting_for(redis, user_id)
    except RedisError as error:
        logger.warning("Reading without the unflushed messages, because Redis failed: %s", error)
        return []
    messages = []
    for entry in entries:
        with suppress(InvalidInput):  # The flusher will set it aside.
            messages.append(decode_message(entry.payload))
    return messages


def backlog() -> Backlog:
    """How much is waiting, and since when."""
    redis = redis_server.client()
    if redis is None:
        return Backlog()
    first = oldest_waiting(redis, 1)
    if not first:
        return Backlog()
    length: Any = redis.xlen(_stream_key())
    milliseconds = int(first[0].entry_id.partition("-")[0])
    return Backlog(entries=length, oldest=datetime.fromtimestamp(milliseconds / 1000, UTC))


def _parse_entries(entries: Any) -> list[WaitingEntry]:
    parsed = []
    for entry_id, fields in entries:
        user = fields.get(b"user", b"")
        payload = fields.get(b"message") or repr(fields).encode()
        parsed.append(WaitingEntry(entry_id.decode(), int(user) if user.isdigit() else None, payload))
    return parsed


@cache
def _append_script(redis: Redis) -> Script:
    return redis.register_script(APPEND)


def _stream_key() -> str:
    return redis_server.key("chats", "log")


def _flush_requested_key() -> str:
    return redis_server.key("chats", "flush-requested")


def _pending_key(user_id: int | None) -> str:
    return redis_server.key("chats", "user", user_id, "pending")
