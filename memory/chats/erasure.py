"""Dropping what the chat log holds of one user outside their conversations, which go with the user's row."""

from dataclasses import dataclass

from redis import RedisError

from memory import redis_server
from memory.chats import stream, window
from memory.errors import Unavailable


@dataclass(frozen=True)
class ErasedFromRedis:
    pending_entries: int = 0
    windows: int = 0


def erase_from_redis(*, user_id: int) -> ErasedFromRedis:
    """Drop the user's unflushed entries and hot windows. It takes an id, so it works after the row is gone too."""
    if (redis := redis_server.client()) is None:
        return ErasedFromRedis()
    try:
        entries = stream.waiting_for(redis, user_id)
        stream.acknowledge(redis, entries)
        return ErasedFromRedis(pending_entries=len(entries), windows=window.drop_windows(redis, user_id))
    except RedisError as error:
        raise Unavailable(f"Redis may still hold this user's messages. Start it and erase again: {error}") from error
