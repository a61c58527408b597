"""What outlives a user's rows: Redis, cached indexes, the admin's log, drafts of files and SQLite's freed pages."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

from django.contrib.admin.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db import connection
from redis import RedisError, ResponseError

from archive.pruning import prune_temporary
from memory import redis_server
from memory.batches import batches
from memory.chats import erasure
from memory.chats.flushing import flush
from memory.errors import Unavailable
from memory.recall.cache import cache
from memory.sqlite.base import DatabaseWrapper

# A draft that is being written is touched far more often than this.
DRAFT_AGE = timedelta(minutes=1)
REWRITE_SECONDS = 120
# The admin's log of these names no person, and is the only record of who deleted a document or a crew.
IMPERSONAL = ("knowledge.collection", "knowledge.document", "knowledge.version", "pipelines.crew", "auth.group")


def erase_from_redis(user_id: int) -> Iterator[tuple[str, int]]:
    erased = erasure.erase_from_redis(user_id=user_id)
    yield "pending_messages", erased.pending_entries
    yield "redis_keys", erased.windows


def erase_remnants(user_id: int) -> Iterator[tuple[str, int]]:
    # Other processes notice by themselves that the user's memory is gone.
    cache.drop(user_id=user_id)
    yield "admin_log_entries", _erase_admin_log()
    prune_temporary(DRAFT_AGE)
    _rewrite_redis_log()
    if connection.vendor == "sqlite":
        _rewrite_sqlite()


def _erase_admin_log() -> int:
    """An entry quotes its object. Nothing says whose a deleted object was, so all entries about such objects go."""
    entries = LogEntry.objects
    erased = 0
    for batch in batches(list(entries.values_list("pk", flat=True))):
        orphans = [entry.pk for entry in entries.filter(pk__in=batch) if _is_orphan(entry)]
        erased += entries.filter(pk__in=orphans).delete()[0]
    return erased


def _is_orphan(entry: LogEntry) -> bool:
    model = ContentType.objects.get_for_id(entry.content_type_id).model_class() if entry.content_type_id else None
    if model is None or model._meta.label_lower in IMPERSONAL:
        return False
    return not model._base_manager.filter(pk=entry.object_id).exists()


def _rewrite_redis_log() -> None:
    """The append-only file keeps deleted entries until it is rewritten. A hosted Redis may refuse the commands."""
    redis: Any = redis_server.client()
    try:
        with suppress(ResponseError):
            if redis is not None and redis.info("persistence").get("aof_enabled"):
                # A stream keeps the bytes of a deleted entry until the entries around it have gone too.
                flush()
                # A rewrite that is under way began before the deletion.
                _wait_for_rewrite(redis)
                redis.bgrewriteaof()
                _wait_for_rewrite(redis)
    except RedisError as error:
        raise Unavailable(f"Redis's files may still hold this user's messages. Erase again: {error}") from error


def _wait_for_rewrite(redis: Any) -> None:
    deadline = time.monotonic() + REWRITE_SECONDS
    while (state := redis.info("persistence"))["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]:
        if time.monotonic() > deadline:
            raise Unavailable("Redis is still rewriting its append-only file. Erase again once it has ended.")
        time.sleep(0.1)


def _rewrite_sqlite() -> None:
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    if not cast(DatabaseWrapper, connection).empty_log():
        raise Unavailable("A long query keeps SQLite's write-ahead log from being cleared. Erase again after it.")
