"""Storage in a folder under CREWKEEP_HOME."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import IO

from django.core.files.storage import FileSystemStorage

from memory.errors import NotFound
from memory.storage.backend import StorageError, StoredObject, Versions

MOVE_ATTEMPTS = 10


class Folder(FileSystemStorage):
    def put(self, key: str, file: IO[bytes], content_type: str) -> None:
        # The file is drafted under tmp/ and moved into place, so a crash never leaves half of it under its key.
        target, drafts = Path(self.path(key)), Path(self.path("tmp"))
        drafts.mkdir(parents=True, exist_ok=True)
        handle, draft = tempfile.mkstemp(dir=drafts)
        try:
            with os.fdopen(handle, "wb") as output:
                shutil.copyfileobj(file, output)
                output.flush()
                os.fsync(handle)
            _move(Path(draft), target)
        finally:
            Path(draft).unlink(missing_ok=True)

    def fetch(self, key: str) -> IO[bytes]:
        try:
            return Path(self.path(key)).open("rb")
        except FileNotFoundError:
            raise NotFound(f"Storage has no file {key}.") from None

    def delete(self, name: str) -> None:
        super().delete(name)
        # Emptied folders go too, since a run may have named them. The top one stays, as drafts count on tmp/.
        with suppress(OSError):
            for folder in Path(name).parents[:-2]:
                Path(self.path(str(folder))).rmdir()

    def walk(self, prefix: str) -> Iterator[StoredObject]:
        # Unlike rglob, os.walk goes on when a folder vanishes.
        for path in sorted(Path(folder, name) for folder, _, names in os.walk(self.path(prefix)) for name in names):
            # Another process may delete a file after it was listed.
            with suppress(FileNotFoundError):
                key, stat = path.relative_to(self.location).as_posix(), path.stat()
                yield StoredObject(key, stat.st_size, datetime.fromtimestamp(stat.st_mtime, UTC))

    def delete_versions(self, prefix: str, chosen: Callable[[str], bool]) -> Versions:
        """A folder keeps none."""
        return Versions()

    def reclaim(self) -> None:
        """A deleted file is in no other file."""

    @contextmanager
    def explained(self, action: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"Cannot {action} {key} in {self.location}: {error.strerror}. "
                "Check the folder's permissions and free space."
            ) from error


def _move(draft: Path, target: Path) -> None:
    for attempts_left in reversed(range(MOVE_ATTEMPTS)):
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.replace(target)
            return
        except (FileNotFoundError, FileExistsError):
            # Another process may delete the folder, which is empty until the file is in it.
            if not attempts_left:
                raise
