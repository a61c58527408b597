"""Dumps and loads SQLite with its online backup API, which copies one consistent state while others write."""

import gzip
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import IO

from django.db import connection

from memory.errors import Unavailable

DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}


def dump(folder: Path) -> Path:
    plain, packed = folder / "database", folder / "database.gz"
    try:
        _copy(_database(), plain)
        with closing(sqlite3.connect(plain)) as copy:
            (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        raise Unavailable(f"Cannot copy the database {_database()}: {error}.") from error
    if verdict != "ok":
        raise Unavailable(f"The database is damaged, so no backup was made and none was deleted: {verdict}")
    with plain.open("rb") as source, gzip.open(packed, "wb", compresslevel=3) as target:
        shutil.copyfileobj(source, target)
    return packed


def load(file: IO[bytes], folder: Path) -> None:
    """One transaction replaces every page, so an interruption leaves the old database."""
    plain = folder / "database"
    with gzip.open(file) as source, plain.open("wb") as target:
        shutil.copyfileobj(source, target)
    connection.close()
    try:
        _copy(plain, _database())
    except sqlite3.Error as error:
        if error.sqlite_errorcode not in DAMAGE:
            raise Unavailable(f"Cannot replace the database {_database()}: {error}.") from error
        for suffix in ("-wal", "-shm", ""):
            Path(f"{_database()}{suffix}").unlink(missing_ok=True)
        _copy(plain, _database())


def has_other_connections() -> bool:
    """With a write-ahead log, each connection holds a shared lock from its first read until it closes."""
    connection.close()
    try:
        with closing(sqlite3.connect(_database(), timeout=1)) as probe:
            probe.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.Error as error:
        # Any other error is damage, which is what a restore is for.
        return error.sqlite_errorname.startswith("SQLITE_BUSY")
    return False


def _database() -> Path:
    return Path(connection.settings_dict["NAME"])


def _copy(source: Path, target: Path) -> None:
    with closing(sqlite3.connect(source, timeout=60)) as reader, closing(sqlite3.connect(target, timeout=60)) as writer:
        reader.backup(writer)
