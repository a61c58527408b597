"""What Crewkeep asks of a Django storage."""

from collections.abc import Callable, Iterator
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


@dataclass(frozen=True)
class Versions:
    """What became of the old versions that a bucket kept."""

    deleted: int = 0
    # Whether some may remain, because the server refused to list or delete them.
    refused: bool = False


class Backend(Protocol):
    def put(self, key: str, file: IO[bytes], content_type: str) -> None: ...
    def fetch(self, key: str) -> IO[bytes]: ...
    def exists(self, key: str, /) -> bool: ...
    def delete(self, key: str, /) -> None: ...
    def walk(self, prefix: str) -> Iterator[StoredObject]: ...
    def delete_versions(self, prefix: str, chosen: Callable[[str], bool]) -> Versions: ...
    def reclaim(self) -> None: ...
    def explained(self, action: str, key: str) -> AbstractContextManager[None]: ...
