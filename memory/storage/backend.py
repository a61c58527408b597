"""What Crewkeep asks of a Django storage."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Protocol

from memory.errors import Unavailable, Unreachable


class StorageError(Unavailable):
    pass


class StorageDown(StorageError, Unreachable):
    pass


@dataclass(frozen=True)
class StoredObject:
    key: str
    size: int
    modified_at: datetime


class Backend(Protocol):
    def put(self, key: str, file: IO[bytes], content_type: str) -> None: ...
    def fetch(self, key: str) -> IO[bytes]: ...
    def exists(self, key: str, /) -> bool: ...
    def delete(self, key: str, /) -> None: ...
    def walk(self, prefix: str) -> Iterator[StoredObject]: ...
    def explained(self, action: str, key: str) -> AbstractContextManager[None]: ...
