"""Stored files, in a folder or an S3 bucket. A write is whole or absent, and every failure is explained."""

import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import IO, cast

from django.core.files.storage import storages

from memory.storage.backend import Backend, StorageError, StoredObject, Versions

__all__ = [
    "StorageError",
    "StoredObject",
    "Versions",
    "backend",
    "before_each_use",
    "delete",
    "delete_versions",
    "exists",
    "open_file",
    "read",
    "reclaim",
    "walk",
    "write",
]

_check: ContextVar[Callable[[], None]] = ContextVar("storage_check", default=lambda: None)


def backend() -> Backend:
    return cast(Backend, storages["default"])


def write(key: str, content: bytes | IO[bytes], *, content_type: str = "application/octet-stream") -> None:
    """Store the content under exactly this key, in place of anything there. A file is read from its start."""
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    file.seek(0)
    with _using("write", key):
        backend().put(key, file, content_type)


def open_file(key: str) -> IO[bytes]:
    """A seekable file, which the caller closes. Reading it needs no more network."""
    with _using("read", key):
        return backend().fetch(key)


def read(key: str) -> bytes:
    with open_file(key) as file:
        return file.read()


def exists(key: str) -> bool:
    with _using("look for", key):
        return backend().exists(key)


def delete(key: str) -> None:
    """Delete the object, with any old versions of it. Deleting what is not there is no error."""
    with _using("delete", key):
        backend().delete(key)


def walk(prefix: str) -> Iterator[StoredObject]:
    """Every object below a prefix that ends with a slash, or all of them for an empty one."""
    with _using("list", prefix):
        yield from backend().walk(prefix)


def delete_versions(prefix: str, chosen: Callable[[str], bool]) -> Versions:
    """Delete what a bucket still keeps of the chosen keys' deleted or replaced objects. Current objects stay."""
    with _using("delete old versions in", prefix):
        return backend().delete_versions(prefix, chosen)


def reclaim() -> None:
    """Wait until the server has cleared what was deleted from its disk, if it is one that can be asked to."""
    with _using("clear", "deleted objects"):
        backend().reclaim()


@contextmanager
def before_each_use(check: Callable[[], None]) -> Iterator[None]:
    """Within the block, the check can stop this thread's next use of storage by raising."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def _using(action: str, key: str) -> AbstractContextManager[None]:
    _check.get()()
    return backend().explained(action, key)
