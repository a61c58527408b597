"""Writes, lists and rotates backups. An old one is deleted only after the new one has been read back."""

import hashlib
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.db import connection
from django.utils import timezone

from archive.backups import postgresql, sqlite
from memory import storage
from memory.database import require_migrated
from memory.errors import NotFound, Unavailable
from memory.jobs.locks import exclusive
from memory.storage import StorageError, StoredObject
from memory.version import VERSION

FOLDER = "backups/"
TIME = "%Y%m%dT%H%M%S.%fZ"
# The start of the file's SHA-256. It is there to catch damage, and people type these keys.
CHECKSUM_LENGTH = 16
KEY = re.compile(
    rf"{FOLDER}(?P<time>\d{{8}}T\d{{6}}\.\d{{6}}Z)-v(?P<version>[\w.]+)-(?P<checksum>[0-9a-f]+)"
    r"\.(?P<database>sqlite|postgresql)\.(gz|dump)"
)
WORKSPACE = ".dump-"
TOOLS = {"sqlite": sqlite, "postgresql": postgresql}


@dataclass(frozen=True)
class Backup:
    key: str
    size: int
    created_at: datetime
    version: str
    database: str
    checksum: str


def backup() -> Backup:
    require_migrated()
    tool, now = TOOLS[connection.vendor], timezone.now()
    with exclusive("backup"), workspace() as folder:
        path = tool.dump(folder)
        with path.open("rb") as file:
            checksum = _checksum(file)
            key = f"{FOLDER}{now:{TIME}}-v{VERSION}-{checksum}.{connection.vendor}{path.suffix}"
            made = Backup(key, path.stat().st_size, now, VERSION, connection.vendor, checksum)
            _store(made, file)
        older = [each for each in list_backups() if each.key != key]
        for each in older[settings.CREWKEEP_BACKUP_COUNT - 1 :]:
            storage.delete(each.key)
    return made


def list_backups() -> list[Backup]:
    """Newest first."""
    found = []
    for stored in storage.walk(FOLDER):
        if match := KEY.fullmatch(stored.key):
            found.append(_describe(stored, match))
    return sorted(found, key=lambda each: each.created_at, reverse=True)


def find_backup(key: str) -> Backup:
    """By its key, with or without the folder, or by the word `latest`."""
    for each in list_backups():
        if key.strip() in ("latest", each.key, each.key.removeprefix(FOLDER)):
            return each
    raise NotFound(f"Storage has no backup {key[:200]!r}. `crewkeep backup --list` shows those that it has.")


@contextmanager
def opened(backup: Backup) -> Iterator[IO[bytes]]:
    with storage.open_file(backup.key) as file:
        if _checksum(file) != backup.checksum:
            raise StorageError(
                f"The backup {backup.key} is damaged: storage did not return the bytes that were written."
            )
        file.seek(0)
        yield file


@contextmanager
def workspace() -> Iterator[Path]:
    """A folder for dumps, under the backup lock. It is in the home folder, as /tmp may be small or shared."""
    # A killed backup leaves a whole copy of the database.
    for abandoned in settings.CREWKEEP_HOME.glob(f"{WORKSPACE}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(prefix=WORKSPACE, dir=settings.CREWKEEP_HOME) as folder:
            yield Path(folder)
    except OSError as error:
        raise Unavailable(
            f"Cannot write the dump in {settings.CREWKEEP_HOME}: {error}. Check its free space."
        ) from error


def _store(backup: Backup, file: IO[bytes]) -> None:
    try:
        storage.write(backup.key, file)
        with opened(backup):
            pass
    except (StorageError, NotFound):
        # A bad backup must not take the place of a good one in the rotation.
        with suppress(StorageError):
            storage.delete(backup.key)
        raise


def _checksum(file: Any) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:CHECKSUM_LENGTH]


def _describe(stored: StoredObject, match: re.Match[str]) -> Backup:
    created_at = datetime.strptime(match["time"], TIME).replace(tzinfo=UTC)
    return Backup(stored.key, stored.size, created_at, match["version"], match["database"], match["checksum"])
