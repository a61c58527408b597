"""What outlives a user's rows: Redis, cached indexes, the admin's log, drafts of files and SQLite's freed pages."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.contrib.admin.models import LogEntry
from django.db import connection
from redis import ResponseError

from archive.pruning import prune_temporary
from memory import redis_server
from memory.batches import batches
from memory.chats import erasure
from memory.errors import Unavailable
from memory.recall.cache import cache

# A draft that is being written is touched far more often than this.
DRAFT_AGE = timedelta(minutes=1)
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
        orphans = [entry.pk for entry in entries.filter(pk__in=batch).select_related("content_type") if _orphan(entry)]
        erased += entries.filter(pk__in=orphans).delete()[0]
    return erased


def _orphan(entry: LogEntry) -> bool:
    model = entry.content_type and entry.content_type.model_class()
    if model is None or model._meta.concrete_model._meta.label_lower in IMPERSONAL:
        return False
    return not model._base_manager.filter(pk=entry.object_id).exists()


def _rewrite_redis_log() -> None:
    """The append-only file keeps deleted entries until it is rewritten. A hosted Redis may refuse the command."""
    redis: Any = redis_server.client()
    with suppress(ResponseError):
        if redis is not None and redis.info("persistence").get("aof_enabled"):
            redis.bgrewriteaof()


def _rewrite_sqlite() -> None:
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if cursor.fetchone()[0]:
            raise Unavailable("A long query keeps SQLite's write-ahead log from being cleared. Erase again after it.")
