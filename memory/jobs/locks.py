"""Keeps a piece of work from overlapping itself. A lock ends with the process that holds it."""

import fcntl
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from django.conf import settings
from django.db import connection
from filelock import FileLock, Timeout

from memory.database import OUTAGES
from memory.errors import Conflict


class Busy(Conflict):
    def __init__(self, name: str) -> None:
        super().__init__(f"Another `{name}` is running on this installation. Try again when it has ended.")


def exclusive(name: str) -> AbstractContextManager[None]:
    """Raise Busy at once if the lock is taken. It is not for nesting."""
    return _advisory_lock(name) if connection.vendor == "postgresql" else file_lock(name)


@contextmanager
def file_lock(name: str) -> Iterator[None]:
    lock = FileLock(settings.CREWKEEP_HOME / "locks" / name)
    try:
        with _turn_at(name):
            lock.acquire(blocking=False)
    except Timeout:
        raise Busy(name) from None
    try:
        yield
    finally:
        lock.release()


def is_file_locked(name: str) -> bool:
    try:
        with _turn_at(name), FileLock(settings.CREWKEEP_HOME / "locks" / name, blocking=False):
            return False
    except Timeout:
        return True


@contextmanager
def servers_lock(*, alone: bool = False) -> Iterator[None]:
    """Every server on this machine shares it. Taking it alone raises Conflict if one runs, and makes new ones wait."""
    path = settings.CREWKEEP_HOME / "locks" / "servers"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except BlockingIOError:
            raise Conflict("A server is using this installation. Stop `serve`, `worker` and `beat`.") from None
        yield


@contextmanager
def _advisory_lock(name: str) -> Iterator[None]:
    key = zlib.crc32(f"crewkeep:{name}".encode())
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(%s)", [key])
        if cursor.fetchone() != (True,):
            raise Busy(name)
    try:
        yield
    finally:
        # A lost connection has taken the lock with it.
        with suppress(*OUTAGES), connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [key])


def _turn_at(name: str) -> FileLock:
    """Testing a lock takes it for a moment. Taking turns keeps anyone else from mistaking that for its holder."""
    return FileLock(settings.CREWKEEP_HOME / "locks" / f"{name}.turn")
