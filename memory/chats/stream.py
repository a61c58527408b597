"""The Redis Stream in which log entries wait for their flush.

An entry is acknowledged by deleting it, and only after its row has committed. Whoever reads the stream first and SQL
second therefore finds every message, and a flusher that dies leaves nothing to reclaim: the next starts at the head.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

from django.conf import settings
from redis import Redis, RedisError
from redis.commands.core import Script

from memory import redis_server
from memory.chats.entries import decode
from memory.errors import InvalidInput
from memory.models.chats import Message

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
class Waiting:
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


def head(redis: Redis, count: int) -> list[Waiting]:
    return _waiting(redis.xrange(_stream(), count=count))


def waiting_for(redis: Redis, user_id: int) -> list[Waiting]:
    entry_ids: Any = redis.smembers(_index(user_id))
    with redis.pipeline(transaction=False) as pipeline:
        for entry_id in sorted(entry_ids, key=lambda entry_id: [int(part) for part in entry_id.split(b"-")]):
            pipeline.xrange(_stream(), entry_id, entry_id)
        return _waiting([entry for found in pipeline.execute() for entry in found])


def acknowledge(redis: Redis, entries: Sequence[Waiting]) -> None:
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


def _waiting(entries: Any) -> list[Waiting]:
    return [
        Waiting(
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
