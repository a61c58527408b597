"""How much each tier holds: Redis, the database and the archive."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.db import connection
from django.db.models import Q, Sum
from redis import RedisError

from archive.models import Segment, SegmentKind
from memory import redis_server
from memory.chats.entries import backlog
from memory.models import Message


@dataclass(frozen=True)
class Tier:
    name: str
    # Both are None for a tier that does not answer.
    messages: int | None
    bytes: int | None


def tier_sizes() -> list[Tier]:
    """Bytes are those of all Redis, the whole database and all archive objects. A message may be in two tiers."""
    cold = Segment.objects.live().aggregate(
        messages=Sum("count", filter=~Q(kind=SegmentKind.JOURNAL), default=0), bytes=Sum("size", default=0)
    )
    return [_hot(), Tier("warm", Message.objects.count(), _database_bytes()), Tier("cold", **cold)]


def _hot() -> Tier:
    redis: Any = redis_server.client()
    if redis is None:
        return Tier("hot", 0, 0)
    with suppress(RedisError):
        return Tier("hot", backlog().entries, redis.info("memory")["used_memory"])
    return Tier("hot", None, None)


def _database_bytes() -> int:
    if connection.vendor == "sqlite":
        return Path(connection.settings_dict["NAME"]).stat().st_size
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0]
