"""A user's files. Storage is listed, because a crash can leave a file that no row leads to."""

import re
import shutil
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet, Sum

from archive import objects
from archive.models import Kind, Segment
from memory import storage
from memory.batches import batches
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import FOLDERS

# A run's file is stored under FOLDER/DATE/RUN/OWNER/.
RUN_FILE = re.compile(r"\w+/(?:\d+/)+(?P<run>[0-9a-f-]{36})/(?P<owner>[^/]+)")


def erase_artifacts(user: User) -> Iterator[tuple[str, int]]:
    runs = set(map(str, user.runs.values_list("pk", flat=True)))
    keys = {*user.artifacts.values_list("key", flat=True), *(key for key, run, _ in _run_files() if run in runs)}
    for key in keys:
        storage.delete(key)
    for run in runs:
        shutil.rmtree(settings.CREWKEEP_HOME / "scratch" / run, ignore_errors=True)
    user.artifacts.all().delete()
    yield "artifacts", len(keys)


def erase_archive(user: User) -> Iterator[tuple[str, int]]:
    keys = list(user.segments.values_list("key", flat=True))
    for key in keys:
        storage.delete(key)
    messages = user.segments.live().filter(kind=Kind.CHAT).aggregate(count=Sum("count", default=0))["count"]
    user.segments.all().delete()
    yield "archived_messages", messages
    yield "archive_objects", len(keys)


def erase_strays(owner: str) -> Iterator[tuple[str, int]]:
    """Files under the name that the database does not know, such as those newer than a restored backup.

    Those that it knows are another holder's by now.
    """
    archived = [stored.key for label, stored in objects.stored_objects() if label.owner == owner]
    yield "archive_objects", _delete_unknown(archived, Segment.objects.all())
    artifacts = [key for key, _, its_owner in _run_files() if its_owner == owner]
    yield "artifacts", _delete_unknown(artifacts, Artifact.objects.all())


def _delete_unknown(keys: list[str], rows: QuerySet[Any]) -> int:
    known = {key for batch in batches(keys) for key in rows.filter(key__in=batch).values_list("key", flat=True)}
    unknown = set(keys) - known
    for key in unknown:
        storage.delete(key)
    return len(unknown)


def _run_files() -> Iterator[tuple[str, str, str]]:
    """The key, run and owner of each file that any run has stored."""
    for folder in FOLDERS.values():
        for stored in storage.walk(f"{folder.partition('/')[0]}/"):
            if match := RUN_FILE.match(stored.key):
                yield stored.key, match["run"], match["owner"]
