"""The files as they were uploaded."""

import mimetypes
import re
import sys
import uuid
from pathlib import PurePath
from typing import IO

from django.db.models import Min

from memory import storage
from memory.errors import NotFound
from memory.knowledge.access import visible_versions
from memory.knowledge.models import Clause, Ingestion, Version
from memory.knowledge.parsing import mark_within_limits
from memory.knowledge.readers.documents import Area, ScannedPage
from memory.users import Reader

PREFIX = "policy-source/"
MOST_PAGES_SEARCHED = 60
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


def has_pages_to_show(clause: Clause) -> bool:
    return bool(clause.page) and clause.version.filename.lower().endswith(".pdf")


def marked_page(*, clause: Clause, before: str, quote: str, user: Reader) -> bytes:
    """A PNG of the original's page, with the quote marked. `before` is the clause's text up to the quote."""
    if clause.page is None or not has_pages_to_show(clause):
        raise NotFound("Only a PDF's pages can be shown.")
    version = clause.version
    with open_original(version=version, user=user) as file:
        data = file.read()
    # A clause ends, at the latest, on the page where one that starts on a later page does.
    last = version.clauses.filter(page__gt=clause.page).aggregate(page=Min("page"))["page"]
    pages = range(clause.page, last + 1 if last else sys.maxsize)[:MOST_PAGES_SEARCHED]
    scans = [
        ScannedPage(scan.page, scan.turn, scan.skew, [Area(*line) for line in scan.lines])
        for scan in version.scans.filter(page__in=pages)
    ]
    return mark_within_limits(data, pages, before=before, quote=quote, scans=scans)


def discard_if_unused(job: Ingestion) -> bool:
    if not job.source_key or Version.objects.filter(source_key=job.source_key).exists():
        return False
    storage.delete(job.source_key)
    job.source_key = ""
    job.row().update(source_key="")
    return True
