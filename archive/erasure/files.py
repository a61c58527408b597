"""A user's files. Storage is listed, because a crash can leave a file that no row leads to."""

import shutil
from collections.abc import Iterator

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Sum

from archive import objects
from archive.models import Kind, Segment
from memory import storage
from memory.batches import batches
from pipelines.artifacts.store import FOLDERS, run_prefix


def erase_artifacts(user: User) -> Iterator[tuple[str, int]]:
    runs = list(user.runs.only("created_at", "user"))
    prefixes = {run_prefix(run, kind) for run in runs for kind in FOLDERS}
    keys = set(user.artifacts.values_list("key", flat=True))
    # One listing for each month or day, in place of one for each run.
    for folder in {prefix.rsplit("/", 2)[0] + "/" for prefix in prefixes}:
        for stored in storage.walk(folder):
            if f"{folder}{stored.key.removeprefix(folder).partition('/')[0]}/" in prefixes:
                keys.add(stored.key)
    for key in keys:
        storage.delete(key)
    for run in runs:
        shutil.rmtree(settings.CREWKEEP_HOME / "scratch" / str(run.pk), ignore_errors=True)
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


def erase_uncatalogued(owner: str) -> Iterator[tuple[str, int]]:
    """Objects under the name that the database does not know. Those that it knows are another holder's by now."""
    for keys in batches([stored.key for label, stored in objects.stored_objects() if label.owner == owner]):
        strays = set(keys).difference(Segment.objects.filter(key__in=keys).values_list("key", flat=True))
        for key in strays:
            storage.delete(key)
        yield "archive_objects", len(strays)
