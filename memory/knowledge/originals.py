"""The files as they were uploaded."""

import mimetypes
import re
import uuid
from pathlib import PurePath
from typing import IO

from memory import storage
from memory.errors import NotFound
from memory.knowledge.access import visible_versions
from memory.knowledge.models import Ingestion, Version
from memory.users import Reader

PREFIX = "policy-source/"
MAX_STEM_LENGTH = 56  # A file name has room for 255 bytes, and a character takes up to four.


def store_original(content: bytes | IO[bytes], filename: str) -> str:
    """Return its key. Each upload has a folder of its own, so none can overwrite or delete another."""
    path = PurePath(filename)
    stem = re.sub(r"[^\w-]+", "_", path.stem)[:MAX_STEM_LENGTH]
    key = f"{PREFIX}{uuid.uuid4().hex}/{stem}{path.suffix.lower()}"
    storage.write(key, content, content_type=mimetypes.guess_type(key)[0] or "application/octet-stream")
    return key


def open_original(*, version: Version, user: Reader) -> IO[bytes]:
    """A file of ready clauses may hold many documents, and the user must be allowed to read them all."""
    from_this_file = Version.objects.filter(source_key=version.source_key)
    if from_this_file.exclude(pk__in=visible_versions(user=user)).exists():
        raise NotFound("There is no such file.")
    return storage.open_file(version.source_key)


def discard_if_unused(job: Ingestion) -> bool:
    if not job.source_key or Version.objects.filter(source_key=job.source_key).exists():
        return False
    storage.delete(job.source_key)
    job.source_key = ""
    job.row().update(source_key="")
    return True
