"""Replaces the database with a backup, and brings it up to date with what storage has learnt since."""

import hashlib
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import Error, connection, transaction
from django.utils import timezone
from packaging.version import parse as parse_version
from redis import RedisError

from archive.backups.store import TOOLS, Backup, find_backup, list_backups, opened, workspace
from archive.cold.catalogue import archive_lock
from archive.cold.reconciliation import adopt_objects
from archive.erasure import ledger
from archive.erasure.jobs import apply_ledger
from archive.forgetting.jobs import apply_forgettings, record_unfinished
from archive.models import Segment, Stray
from memory import redis_server, storage
from memory.chats.log import flush
from memory.errors import Conflict, Unavailable
from memory.jobs.job import Status
from memory.jobs.locks import exclusive, file_lock, servers_lock
from memory.jobs.processes import running
from memory.knowledge import originals
from memory.knowledge.models import Ingestion, Version
from memory.models import Conversation
from memory.recall.cache import cache
from memory.recall.snapshots import prune_snapshots
from memory.storage import StoredObject
from memory.users import owner_of
from memory.version import VERSION
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import FOLDERS, content_type
from pipelines.models import Run

# MERGED archive.backups.recovery: The files that storage has and a restored database does not know, being newer than the backup.
#
# A run's file goes back to its owner, who can read and delete it. Nothing says what it was made from, so no model is
# given it. Any other file is a stray, and is deleted once no backup that has a row for it is left.


KINDS = {folder.partition("/")[0]: kind for kind, folder in FOLDERS.items()}
RUN_FILE = re.compile(r"(?P<top>\w+)/(?:\d+/)+(?P<run>[0-9a-f-]{36})/(?P<owner>\w+)/\w+/(?P<name>.+)")
LOST = "This run is newer than a backup that was restored. Only its files were found."


@dataclass(frozen=True)
class LaterFiles:
    returned: int
    strays: int


def account_for_later_files() -> LaterFiles:
    """Call it while no server runs, since an object is written before its row."""
    known = _known_keys()
    owners = {owner_of(user.username): user for user in User.objects.all()}
    returned = strays = 0
    for prefix in (*(f"{top}/" for top in KINDS), originals.PREFIX):
        for stored in sorted(storage.walk(prefix), key=lambda stored: stored.modified_at):
            if stored.key in known:
                continue
            match = RUN_FILE.fullmatch(stored.key)
            if match and match["owner"] in owners:
                _return_to(owners[match["owner"]], stored, match)
                returned += 1
            else:
                Stray.objects.get_or_create(key=stored.key, defaults={"stored_at": stored.modified_at})
                strays += 1
    return LaterFiles(returned, strays)


def prune_strays() -> int:
    """A restore may be a mistake, and the later backup that mends it needs its files."""
    strays = list(Stray.objects.all())
    if not strays:
        return 0
    backups, known, deleted = list_backups(), _known_keys(), 0
    for stray in strays:
        if not any(stray.stored_at <= backup.created_at <= stray.found_at for backup in backups):
            if stray.key not in known:
                storage.delete(stray.key)
                deleted += 1
            stray.delete()
    return deleted


def _known_keys() -> set[str]:
    return {
        *Artifact.objects.values_list("key", flat=True),
        *Version.objects.values_list("source_key", flat=True),
        *Ingestion.objects.values_list("source_key", flat=True),
    }


def _return_to(user: User, stored: StoredObject, match: re.Match[str]) -> None:
    file = {
        "user": user,
        "kind": KINDS[match["top"]],
        "key": stored.key,
        "content_type": content_type(match["name"]),
        "size": stored.size,
        "sha256": hashlib.sha256(storage.read(stored.key)).hexdigest(),
        "is_withheld": True,
        "created_at": stored.modified_at,
    }
    lost = {"user": user, "crew": "(unknown)", "status": Status.CANCELLED, "error": LOST, "cleared": Run.Cleared.INPUTS}
    with transaction.atomic():
        times = {"created_at": stored.modified_at, "finished_at": timezone.now()}
        run, _ = Run.objects.get_or_create(pk=match["run"], defaults=lost | times)
        run.row().update(links=Run.Links.LOST)
        # An earlier file of this name was deleted when this one replaced it.
        run.artifacts.update_or_create(name=match["name"], defaults=file)


# MERGED archive.backups.recovery: Replaces the database with a backup, and brings it up to date with what storage has learnt since.


@dataclass(frozen=True)
class Recovered:
    key: str
    # Erasures that were applied again.
    erasures: int
    # Archive objects that are newer than the backup, and those that it lists and storage no longer has.
    adopted: int
    dropped: int
    unreadable: tuple[str, ...]
    # Files that are newer than the backup: those that their owners have back, and those that have no owner now.
    returned_files: int
    stray_files: int
    redis_was_down: bool


def restore_backup(*, key: str) -> Recovered:
    backup = find_backup(key)
    _check_fit(backup)
    is_redis_down = _is_redis_down()
    with _without_redis() if is_redis_down else nullcontext(), no_server(), archive_lock(), exclusive("backup"):
        # The database may be missing or damaged, which is why it is being restored.
        with suppress(Error):
            record_unfinished()
        with opened(backup) as file, workspace() as folder:
            TOOLS[backup.database].load(file, folder)
        ContentType.objects.clear_cache()
        cache.reset()
        call_command("migrate", verbosity=0, skip_checks=True)
        prune_snapshots()
        # Waiting log entries name users by number. They go first, before adoption gives a number to someone else.
        flush()
        if is_redis_down:
            _skip_used_numbers()
        erasures = apply_ledger()
        # What was being written or deleted at the time of the backup may be the only copy by now.
        Segment.objects.exclude(state=Segment.State.LIVE).delete()
        adopted = adopt_objects()
        later = account_for_later_files()
        apply_forgettings()
        prune_strays()
    return Recovered(
        backup.key,
        erasures,
        adopted.adopted,
        adopted.dropped,
        adopted.unreadable,
        later.returned,
        later.strays,
        is_redis_down,
    )


@contextmanager
def no_server() -> Iterator[None]:
    """Refuse while a server uses the installation. An embedded one cannot start until the block ends."""
    try:
        roles = running()
    except RedisError as error:
        raise Unavailable(f"Redis is down, so it cannot tell whether servers are running. Start it: {error}") from error
    if roles:
        raise Conflict(
            f"A server is using this installation ({', '.join(sorted(roles))}). Stop `serve`, `worker` and `beat`."
        )
    with file_lock("serve"):
        yield


def _is_redis_down() -> bool:
    try:
        running()
    except RedisError:
        return True
    return False


@contextmanager
def _without_redis() -> Iterator[None]:
    """Servers announce themselves in Redis, so their lock and the database are asked instead who is at work."""
    if any(ledger.read(id).finished_at is None for id in ledger.ids()):
        raise Unavailable("An erasure was interrupted, and finishing it needs Redis. Start Redis, even an empty one.")
    # An idle server may have no connection, and a command or a server on another machine does not share the lock.
    with servers_lock(alone=True), redis_server.left_out():
        if TOOLS[connection.vendor].has_other_connections():
            raise Conflict("Another process is connected to the database. Stop `serve`, `worker` and `beat`.")
        yield


def _skip_used_numbers() -> None:
    """Redis may come back with log entries of users and conversations that the backup lacks.

    New rows are numbered from the clock on, so that none of them gets a number that such an entry names.
    """
    for model, number in ((User, int(time.time() / 60)), (Conversation, int(time.time()))):
        table = model._meta.db_table
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                sequence = "pg_get_serial_sequence(%s, 'id')"
                cursor.execute(f"SELECT setval({sequence}, greatest(nextval({sequence}), %s))", [table, table, number])
            else:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s AND seq < %s", [table, number])
                if not cursor.execute("SELECT 1 FROM sqlite_sequence WHERE name = %s", [table]).fetchone():
                    cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, number])


def _check_fit(backup: Backup) -> None:
    if backup.database != connection.vendor:
        raise Conflict(
            f"This is a {backup.database} backup, and the database is {connection.vendor}. "
            f"Restore it on {backup.database}. `crewkeep move` takes an installation from SQLite to PostgreSQL."
        )
    if parse_version(backup.version) > parse_version(VERSION):
        raise Conflict(f"Crewkeep {backup.version} made this backup, and this is {VERSION}. Upgrade Crewkeep first.")
