"""Replaces the database with a backup, and brings it up to date with what storage has learnt since."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import Error, connection
from packaging.version import parse as parse_version
from redis import RedisError

from archive.backups.later_files import account_for_later_files, prune_strays
from archive.backups.store import TOOLS, Backup, find_backup, opened, workspace
from archive.cold.catalogue import archive_lock
from archive.cold.reconciliation import adopt_objects
from archive.erasure import ledger
from archive.erasure.jobs import apply_ledger
from archive.forgetting.jobs import apply_forgettings, record_unfinished
from archive.models import Segment
from memory import redis_server
from memory.chats.log import flush
from memory.errors import Conflict, Unavailable
from memory.jobs.locks import exclusive, file_lock, servers_lock
from memory.jobs.processes import running
from memory.models import Conversation
from memory.recall.cache import cache
from memory.recall.snapshots import prune_snapshots
from memory.version import VERSION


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
