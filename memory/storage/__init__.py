"""Stored files, in a folder or an S3 bucket. A write is whole or absent, and every failure is explained."""

import io
from collections.abc import Iterator
from typing import IO, cast

from django.core.files.storage import storages

from memory.storage.backend import Backend, StorageError, StoredObject

__all__ = ["StorageError", "StoredObject", "backend", "delete", "exists", "open_file", "read", "walk", "write"]


def backend() -> Backend:
    return cast(Backend, storages["default"])


def write(key: str, content: bytes | IO[bytes], *, content_type: str = "application/octet-stream") -> None:
    """Store the content under exactly this key, in place of anything there. A file is read from its start."""
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    file.seek(0)
    with backend().explained("write", key):
        backend().put(key, file, content_type)


def open_file(key: str) -> IO[bytes]:
    """A seekable file, which the caller closes. Reading it needs no more network."""
    with backend().explained("read", key):
        return backend().fetch(key)


def read(key: str) -> bytes:
    with open_file(key) as file:
        return file.read()


def exists(key: str) -> bool:
    with backend().explained("look for", key):
        return backend().exists(key)


def delete(key: str) -> None:
    """Deleting what is not there is no error."""
    with backend().explained("delete", key):
        backend().delete(key)


def walk(prefix: str) -> Iterator[StoredObject]:
    """Every object below a prefix that ends with a slash, or all of them for an empty one."""
    with backend().explained("list", prefix):
        yield from backend().walk(prefix)
