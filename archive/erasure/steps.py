"""The steps of an erasure. Each yields the names and counts of what it removed, for the receipt.

- Rows: whatever has a cascading key to the user goes with them, whichever app it belongs to.
- Files: storage is listed, because a crash can leave a file that no row leads to.
- Remnants: Redis, cached indexes, the admin's log, drafts of files and SQLite's freed pages outlive the rows.
"""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import Any, cast

from django.contrib.admin.models import LogEntry
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.contrib.sessions.models import Session
from django.db import IntegrityError, connection, transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone
from django_celery_beat.models import PeriodicTask
from more_itertools import chunked
from redis import RedisError, ResponseError

from archive.cold import objects
from archive.forgetting import ledger as forgettings
from archive.models import Forgetting, Segment, SegmentKind
from memory import redis_server, storage
from memory.chats import log
from memory.database import BATCH_SIZE, delete_in_batches
from memory.errors import Conflict, InvalidInput, Unavailable
from memory.jobs.job import UNFINISHED, cancel
from memory.knowledge.models import Ingestion
from memory.knowledge.originals import discard_if_unused
from memory.models import Block
from memory.recall.cache import cache
from memory.recall.snapshots import folder_of_user
from memory.sqlite.base import DatabaseWrapper
from memory.users import DEFAULT_USER, clean_name, owner_of
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import FOLDERS
from pipelines.runs.scratch import remove_scratch_of
from pipelines.tasks import run_crew

# The large tables are emptied in batches first. The names are those of the user's relations, and of the receipt.
RELATIONS = ("messages", "summaries", "facts", "blocks", "recalls", "reminders", "runs", "conversations")
ATTEMPTS = 3

# A run's file is stored under FOLDER/DATE/RUN/OWNER/.
RUN_FILE = re.compile(r"\w+/(?:\d+/)+(?P<run>[0-9a-f-]{36})/(?P<owner>[^/]+)")
RUN_FOLDERS = [f"{folder.partition('/')[0]}/" for folder in FOLDERS.values()]
ARCHIVE_FOLDERS = [f"{folder}/" for folder in objects.FOLDERS.values()] + [objects.VECTORS]
# Counted among what was removed, so that it is saved with the rest. The receipt gives it in words.
VERSIONS_REFUSED = "refusals_to_delete_versions"

# A draft that is being written is touched far more often than this.
DRAFT_AGE = timedelta(minutes=1)
REWRITE_SECONDS = 120
# The admin's log of these names no person, and is the only record of who deleted a document or a crew.
IMPERSONAL = ("knowledge.collection", "knowledge.document", "knowledge.version", "pipelines.crew", "auth.group")

Counts = Iterator[tuple[str, int]]


def stop_work(user: User) -> Counts:
    """Shut the user out, and stop whatever would write in their name."""
    User.objects.filter(pk=user.pk).update(is_active=False)
    schedules = [task for task in PeriodicTask.objects.filter(task=run_crew.name) if _runs_for(task) == user.username]
    for task in schedules:
        task.delete()
    yield "schedules", len(schedules)
    yield "runs_stopped", sum(cancel(run) for run in user.runs.filter(status__in=UNFINISHED))
    for learning in user.learnings.filter(status__in=UNFINISHED):
        cancel(learning)
    for upload in Ingestion.objects.filter(user=user, status__in=UNFINISHED):
        cancel(upload)


def erase_from_redis(user_id: int) -> Counts:
    erased = log.erase_from_redis(user_id=user_id)
    yield "pending_messages", erased.pending_entries
    yield "redis_keys", erased.windows


def erase_artifacts(user: User) -> Counts:
    runs = set(map(str, user.runs.values_list("pk", flat=True)))
    keys = {*user.artifacts.values_list("key", flat=True), *(key for key, run, _ in _run_files() if run in runs)}
    for key in keys:
        storage.delete(key)
    for run in runs:
        remove_scratch_of(run)
    yield from _erase_versions(RUN_FOLDERS, lambda key: _part_of_run_file(key, "run") in runs)
    user.artifacts.all().delete()
    yield "artifacts", len(keys)


def erase_archive(user: User) -> Counts:
    keys = list(user.segments.values_list("key", flat=True))
    for key in keys:
        objects.delete(key)
    # The keys tell of names that the user had before.
    owners = {owner_of(user.username), *filter(None, map(_owner_of_archived, keys))}
    others = Segment.objects.exclude(user=user)
    yield from _erase_versions(
        ARCHIVE_FOLDERS, lambda key: _owner_of_archived(key) in owners and not _lists(others, key)
    )
    messages = user.segments.live().filter(kind=SegmentKind.CHAT).aggregate(count=Sum("count", default=0))["count"]
    user.segments.all().delete()
    yield "archived_messages", messages
    yield "archive_objects", len(keys)


def erase_forgettings(user: User) -> Counts:
    """By their ids, since the user may have had another name then."""
    ids = {id.hex for id in user.forgettings.values_list("pk", flat=True)}
    return _erase_forgettings(lambda match: match["id"] in ids)


def erase_rows(user: User) -> Counts:
    yield "sessions", _erase_sessions(user)
    yield "uploads", _erase_uploads(user)
    Block.objects.filter(author=user.username).exclude(user=user).update(author="")
    for name in RELATIONS:
        yield name, delete_in_batches(getattr(user, name).all())
    yield "other_rows", _delete_user(user)


def erase_strays(owner: str) -> Counts:
    """Files under the name that the database does not know, such as those newer than a restored backup.

    Those that it knows are another holder's by now.
    """
    archived = [stored.key for label, stored in objects.stored_objects() if label.owner == owner]
    yield "archive_objects", _delete_unknown(archived, Segment.objects.all())
    for key in [stored.key for stored in storage.walk(objects.VECTORS)]:
        if _owner_of_archived(key) == owner and not _lists(Segment.objects.all(), key):
            storage.delete(key)
    artifacts = [key for key, _, its_owner in _run_files() if its_owner == owner]
    yield "artifacts", _delete_unknown(artifacts, Artifact.objects.all())
    yield from _erase_forgettings(
        lambda match: match["owner"] == owner and not Forgetting.objects.filter(pk=match["id"]).exists()
    )
    yield from _erase_versions(
        ARCHIVE_FOLDERS, lambda key: _owner_of_archived(key) == owner and not _lists(Segment.objects.all(), key)
    )
    yield from _erase_versions(
        RUN_FOLDERS,
        lambda key: _part_of_run_file(key, "owner") == owner and not Artifact.objects.filter(key=key).exists(),
    )


def erase_rotated_backups() -> Counts:
    """A bucket that keeps versions may still have backups that have rotated out, and each holds everybody's rows."""
    return _erase_versions(["backups/"], lambda key: True)


def erase_recall_index(user_id: int) -> Counts:
    """After the user's rows have gone, when no process can store another."""
    folder = folder_of_user(user_id)
    for stored in list(storage.walk(folder)):
        storage.delete(stored.key)
    yield from _erase_versions([folder], lambda key: True)


def erase_remnants(user_id: int) -> Counts:
    # Other processes notice by themselves that the user's memory is gone.
    cache.drop(user_id=user_id)
    yield "admin_log_entries", _erase_admin_log()
    prune_temporary(DRAFT_AGE)
    _rewrite_redis_log()
    if connection.vendor == "sqlite":
        _rewrite_sqlite()


def prune_temporary(age: timedelta) -> int:
    """Drafts and probes that a crash left behind."""
    stale = [stored.key for stored in storage.walk("tmp/") if stored.modified_at < timezone.now() - age]
    for key in stale:
        storage.delete(key)
    return len(stale)


def _runs_for(task: PeriodicTask) -> str | None:
    with suppress(ValueError, TypeError, AttributeError, InvalidInput):
        positional = json.loads(task.args or "[]")[1:2] or [DEFAULT_USER]
        return clean_name(str(json.loads(task.kwargs or "{}").get("user", positional[0])))
    return None


def _erase_sessions(user: User) -> int:
    keys = [each.pk for each in Session.objects.iterator() if each.get_decoded().get(SESSION_KEY) == str(user.pk)]
    return Session.objects.filter(pk__in=keys).delete()[0]


def _erase_uploads(user: User) -> int:
    """The documents are the organisation's, and stay."""
    uploads = Ingestion.objects.filter(user=user)
    for upload in uploads:
        discard_if_unused(upload)
    return delete_in_batches(uploads)


def _delete_user(user: User) -> int:
    for _ in range(ATTEMPTS):
        # A row that another process adds for the user at this moment fails the commit.
        with suppress(IntegrityError), transaction.atomic():
            return User.objects.filter(pk=user.pk).delete()[0] - 1
    raise Conflict("Something keeps writing in this user's name. Stop it, and erase again.")


def _erase_forgettings(is_theirs: Callable[[re.Match[str]], bool]) -> Counts:
    def chosen(key: str) -> bool:
        match = forgettings.KEY.fullmatch(key)
        return bool(match and is_theirs(match))

    keys = [key for _, key in forgettings.listing() if chosen(key)]
    for key in keys:
        storage.delete(key)
    yield "forgettings", len(keys)
    yield from _erase_versions([forgettings.FOLDER], chosen)


def _erase_versions(folders: Iterable[str], chosen: Callable[[str], bool]) -> Counts:
    """Deleting an object takes its versions too. This finds those of earlier deletions, and any that were refused."""
    for folder in folders:
        versions = storage.delete_versions(folder, chosen)
        yield "old_versions", versions.deleted
        yield VERSIONS_REFUSED, versions.refused


def _lists(segments: QuerySet[Segment], key: str) -> bool:
    return segments.filter(key=objects.object_key(key)).exists()


def _owner_of_archived(key: str) -> str | None:
    label = objects.parse_key(objects.object_key(key))
    return label.owner if label else None


def _part_of_run_file(key: str, part: str) -> str | None:
    match = RUN_FILE.match(key)
    return match[part] if match else None


def _delete_unknown(keys: list[str], rows: QuerySet[Any]) -> int:
    unknown = set(keys)
    for batch in chunked(keys, BATCH_SIZE):
        unknown -= set(rows.filter(key__in=batch).values_list("key", flat=True))
    for key in unknown:
        storage.delete(key)
    return len(unknown)


def _run_files() -> Iterator[tuple[str, str, str]]:
    """The key, run and owner of each file that any run has stored."""
    for folder in RUN_FOLDERS:
        for stored in storage.walk(folder):
            if match := RUN_FILE.match(stored.key):
                yield stored.key, match["run"], match["owner"]


def _erase_admin_log() -> int:
    """An entry quotes its object. Nothing says whose a deleted object was, so all entries about such objects go."""
    entries = LogEntry.objects
    erased = 0
    for batch in chunked(list(entries.values_list("pk", flat=True)), BATCH_SIZE):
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
                log.flush()
                # A rewrite that is under way began before the deletion.
                _wait_for_rewrite(redis)
                redis.bgrewriteaof()
                _wait_for_rewrite(redis)
    except RedisError as error:
        raise Unavailable(f"Redis's files may still hold this user's messages. Erase again: {error}") from error


def _wait_for_rewrite(redis: Any) -> None:
    deadline = time.monotonic() + REWRITE_SECONDS
    while True:
        state = redis.info("persistence")
        if not state["aof_rewrite_in_progress"] and not state["aof_rewrite_scheduled"]:
            return
        if time.monotonic() > deadline:
            raise Unavailable("Redis is still rewriting its append-only file. Erase again once it has ended.")
        time.sleep(0.1)


def _rewrite_sqlite() -> None:
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    if not cast(DatabaseWrapper, connection).empty_log():
        raise Unavailable("A long query keeps SQLite's write-ahead log from being cleared. Erase again after it.")
