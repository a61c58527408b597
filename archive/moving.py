"""Copies an embedded installation into the PostgreSQL database and the storage that are now configured.

The source is only read, so going back is a matter of unsetting the variables. Files go first and the rows in one
transaction, so an interrupted move can simply be repeated.
"""

import hashlib
import mimetypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, connections, transaction
from django.db.backends.sqlite3.base import DatabaseWrapper
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model
from filelock import FileLock, Timeout
from more_itertools import chunked

from archive.backups.recovery import no_server
from memory import storage
from memory.database import BATCH_SIZE
from memory.errors import Conflict, InvalidInput, NotFound
from memory.knowledge.models import Document
from memory.storage import StorageError
from memory.storage.folder import Folder
from pipelines.models import Crew

SOURCE = "embedded"
Track = Callable[[list[Any], str], Iterable[Any]]


@dataclass(frozen=True)
class Moved:
    rows: int
    files: int


def move(*, home: Path, files_only: bool = False, track: Track = lambda items, _: items) -> Moved:
    home = home.expanduser().resolve()
    if not (home / "crewkeep.sqlite3").is_file():
        raise NotFound(f"{home} has no crewkeep.sqlite3. Give the CREWKEEP_HOME of the embedded installation.")
    moves_rows = connection.vendor == "postgresql" and not files_only
    moves_files = bool(settings.CREWKEEP_S3_BUCKET) or Path(settings.MEDIA_ROOT).resolve() != home / "files"
    is_here = home == settings.CREWKEEP_HOME.resolve()
    if not (moves_rows or (moves_files and (is_here or files_only))):
        raise InvalidInput("Say where to move: set CREWKEEP_DATABASE_URL to PostgreSQL, CREWKEEP_S3_BUCKET, or both.")
    with no_server(), _at_rest(home, ["archive"] if is_here else ["archive", "serve"]), ExitStack() as stack:
        if moves_rows:
            stack.enter_context(_source(home))
            _prepare_database()
        files = _copy_files(Folder(location=home / "files"), track) if moves_files else 0
        return Moved(rows=_copy_rows(track) if moves_rows else 0, files=files)


@contextmanager
def _at_rest(home: Path, locks: list[str]) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            for name in locks:
                stack.enter_context(FileLock(home / "locks" / name).acquire(blocking=False))
        except Timeout:
            raise Conflict(
                f"`{name}` is running on {home}. Stop it first, or its later writes would be lost."
            ) from None
        yield


@contextmanager
def _source(home: Path) -> Iterator[None]:
    config = connection.settings_dict | {"NAME": home / "crewkeep.sqlite3", "OPTIONS": {}}
    connections[SOURCE] = DatabaseWrapper(config, SOURCE)
    try:
        # One transaction reads one state, whatever a stray command writes meanwhile.
        with transaction.atomic(SOURCE):
            yield
    finally:
        connections[SOURCE].close()
        del connections[SOURCE]


def _prepare_database() -> None:
    call_command("migrate", verbosity=0, skip_checks=True)
    if any(model.objects.exists() for model in (User, Document, Crew)):
        raise Conflict(
            "The PostgreSQL database already holds users, documents or crews. "
            "Name an empty one, or add --files-only if the rows have been moved."
        )
    here, there = (MigrationRecorder(each).applied_migrations().keys() for each in (connection, connections[SOURCE]))
    if here - there:
        raise Conflict("The embedded database is older than this Crewkeep. Run `crewkeep migrate` on it first.")
    if there - here:
        raise Conflict("The embedded database is newer than this Crewkeep. Upgrade Crewkeep first.")


def _copy_files(folder: Folder, track: Track) -> int:
    keys = [stored.key for stored in folder.walk("") if not stored.key.startswith("tmp/")]
    for key in track(keys, "Copying files"):
        with folder.explained("read", key), folder.fetch(key) as file:
            digest = _digest(file)
            storage.write(key, file, content_type=_content_type(key))
        with storage.open_file(key) as copy:
            if _digest(copy) != digest:
                raise StorageError(f"Storage did not return {key} as it was written. Check the server, and move again.")
    return len(keys)


def _digest(file: IO[bytes]) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()  # type: ignore[arg-type]


def _content_type(key: str) -> str:
    return "application/gzip" if key.endswith(".gz") else mimetypes.guess_type(key)[0] or "application/octet-stream"


@transaction.atomic
def _copy_rows(track: Track) -> int:
    models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
    # Migrating made content types and permissions, under other ids than those that the source's rows refer to.
    connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), [model._meta.db_table for model in models]))
    ContentType.objects.clear_cache()
    copied = sum(_copy_table(model) for model in track(models, "Copying tables"))
    _continue_numbering(models)
    return copied


def _copy_table(model: type[Model]) -> int:
    rows = model._base_manager.order_by("pk")
    for batch in chunked(rows.using(SOURCE).iterator(500), BATCH_SIZE):
        rows.bulk_create(batch)
    copied, expected = rows.count(), rows.using(SOURCE).count()
    if copied != expected:
        raise Conflict(f"{model._meta.db_table} has {copied:,} rows in place of {expected:,}. Nothing was moved.")
    return copied


def _continue_numbering(models: list[type[Model]]) -> None:
    """From the last id ever used, not the highest present: summaries and the archive remember the ids of old rows."""
    with connections[SOURCE].cursor() as source, connection.cursor() as target:
        last_ids = dict(source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0").fetchall())
        for table, column in ((model._meta.db_table, model._meta.pk.column) for model in models):
            if table in last_ids:
                target.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", [table, column, last_ids[table]])
