"""A message on its way to SQL: what makes it acceptable, and the form in which Redis holds it."""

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
from memory.errors import InvalidInput, TooLarge
from memory.models.chats import LABEL_LENGTH, Conversation, Message, Role
from memory.text import storable

# MERGED memory.chats.entries: A message on its way to SQL: what makes it acceptable, and the form in which Redis holds it.


FORMAT = 1
ROLES = frozenset(Role.values)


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


def imported_event_id(*, username: str, session: str, source_id: str) -> uuid.UUID:
    """The identity of a message from outside, which is the same wherever and however often it is imported."""
    return uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(["crewkeep:message", username, session, source_id]))


def clean_label(text: str, what: str) -> str:
    if len(text) > LABEL_LENGTH:
        raise TooLarge(f"The {what} has {len(text):,} characters, and the limit is {LABEL_LENGTH}.")
    return storable(text).strip()


def check_length(content: str) -> None:
    limit = settings.CREWKEEP_MAX_MESSAGE_CHARS
    if len(content) > limit:
        raise TooLarge(
            f"The message has {len(content):,} characters, and the limit is {limit:,}. "
            "Shorten it, or raise CREWKEEP_MAX_MESSAGE_CHARS."
        )


def clean_role(role: str) -> str:
    if role not in ROLES:
        raise InvalidInput(f"The role {role[:40]!r} is unknown. Use one of: {', '.join(Role.values)}.")
    return role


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


_encoder = json.JSONEncoder(default=str, ensure_ascii=False, separators=(",", ":"))


def encode(fields: dict[str, Any]) -> str:
    return _encoder.encode({"format": FORMAT, **fields})


def decode(payload: str | bytes) -> Message:
    """The unsaved row that `encode` described."""
    try:
        fields = json.loads(payload)
        if (found := fields.pop("format")) != FORMAT:
            raise ValueError(f"its format is {found!r}, and this version reads {FORMAT}")
        fields["event_id"] = uuid.UUID(fields["event_id"])
        fields["run_id"] = fields["run_id"] and uuid.UUID(fields["run_id"])
        fields["created_at"] = datetime.fromisoformat(fields["created_at"])
        return Message(**fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InvalidInput(f"The log entry cannot be read: {error!r}") from error


# MERGED memory.chats.entries: The Redis Stream in which log entries wait for their flush.
#
# An entry is acknowledged by deleting it, and only after its row has committed. Whoever reads the stream first and SQL
# second therefore finds every message, and a flusher that dies leaves nothing to reclaim: the next starts at the head.


logger = logging.getLogger(__name__)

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


@dataclass(frozen=True)
class WaitingEntry:
    entry_id: str
    user_id: int | None
    payload: bytes


@dataclass(frozen=True)
class Backlog:
    entries: int = 0
    oldest: datetime | None = None


def append(redis: Redis, user_id: int, payloads: Sequence[str]) -> bool:
    """Add all of the payloads at once, and say whether a flush is now due."""
    keys = [_stream(), _index(user_id), _flush_requested()]
    return bool(_append_script(redis)(keys, [user_id, settings.CREWKEEP_LOG_FLUSH_ROWS, *payloads]))


def head(redis: Redis, count: int) -> list[WaitingEntry]:
    return _waiting(redis.xrange(_stream(), count=count))


def waiting_for(redis: Redis, user_id: int) -> list[WaitingEntry]:
    entry_ids: Any = redis.smembers(_index(user_id))
    with redis.pipeline(transaction=False) as pipeline:
        for entry_id in sorted(entry_ids, key=lambda entry_id: [int(part) for part in entry_id.split(b"-")]):
            pipeline.xrange(_stream(), entry_id, entry_id)
        return _waiting([entry for found in pipeline.execute() for entry in found])


def acknowledge(redis: Redis, entries: Sequence[WaitingEntry]) -> None:
    if not entries:
        return
    with redis.pipeline() as pipeline:
        pipeline.xdel(_stream(), *(entry.entry_id for entry in entries))
        for user_id in {entry.user_id for entry in entries}:
            pipeline.srem(_index(user_id), *(entry.entry_id for entry in entries if entry.user_id == user_id))
        pipeline.delete(_flush_requested())
        pipeline.execute()


def pending_messages(user_id: int) -> list[Message]:
    """One user's entries as unsaved rows. While Redis is down there are none to be had."""
    if (redis := redis_server.client()) is None:
        return []
    try:
        entries = waiting_for(redis, user_id)
    except RedisError as error:
        logger.warning("Reading without the unflushed messages, because Redis failed: %s", error)
        return []
    messages = []
    for entry in entries:
        with suppress(InvalidInput):  # The flusher will set it aside.
            messages.append(decode(entry.payload))
    return messages


def backlog() -> Backlog:
    """How much is waiting, and since when."""
    if (redis := redis_server.client()) is None or not (first := head(redis, 1)):
        return Backlog()
    length: Any = redis.xlen(_stream())
    milliseconds = int(first[0].entry_id.partition("-")[0])
    return Backlog(entries=length, oldest=datetime.fromtimestamp(milliseconds / 1000, UTC))


def _waiting(entries: Any) -> list[WaitingEntry]:
    return [
        WaitingEntry(
            entry_id=entry_id.decode(),
            user_id=int(user) if (user := fields.get(b"user", b"")).isdigit() else None,
            payload=fields.get(b"message") or repr(fields).encode(),
        )
        for entry_id, fields in entries
    ]


@cache
def _append_script(redis: Redis) -> Script:
    return redis.register_script(APPEND)


def _stream() -> str:
    return redis_server.key("chats", "log")


def _flush_requested() -> str:
    return redis_server.key("chats", "flush-requested")


def _index(user_id: int | None) -> str:
    return redis_server.key("chats", "user", user_id, "pending")
