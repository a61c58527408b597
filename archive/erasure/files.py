"""A user's files. Storage is listed, because a crash can leave a file that no row leads to."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet, Sum

from archive import objects
from archive.forgetting import ledger as forgettings
from archive.models import Forgetting, Kind, Segment
from memory import storage
from memory.batches import batches
from memory.recall.snapshots import folder_of_user
from memory.users import owner_of
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import FOLDERS
from pipelines.runs.scratch import remove_scratch_of

# A run's file is stored under FOLDER/DATE/RUN/OWNER/.
RUN_FILE = re.compile(r"\w+/(?:\d+/)+(?P<run>[0-9a-f-]{36})/(?P<owner>[^/]+)")
RUN_FOLDERS = [f"{folder.partition('/')[0]}/" for folder in FOLDERS.values()]
ARCHIVE_FOLDERS = [f"{folder}/" for folder in objects.FOLDERS.values()] + [objects.VECTORS]
# Counted among what was removed, so that it is saved with the rest. The receipt gives it in words.
VERSIONS_REFUSED = "refusals_to_delete_versions"


def erase_artifacts(user: User) -> Iterator[tuple[str, int]]:
    runs = set(map(str, user.runs.values_list("pk", flat=True)))
    keys = {*user.artifacts.values_list("key", flat=True), *(key for key, run, _ in _run_files() if run in runs)}
    for key in keys:
        storage.delete(key)
    for run in runs:
        remove_scratch_of(run)
    yield from _erase_versions(RUN_FOLDERS, lambda key: _part_of_run_file(key, "run") in runs)
    user.artifacts.all().delete()
    yield "artifacts", len(keys)


def erase_archive(user: User) -> Iterator[tuple[str, int]]:
    keys = list(user.segments.values_list("key", flat=True))
    for key in keys:
        objects.delete(key)
    # The keys tell of names that the user had before.
    owners = {owner_of(user.username), *filter(None, map(_owner_of_archived, keys))}
    others = Segment.objects.exclude(user=user)
    yield from _erase_versions(
        ARCHIVE_FOLDERS, lambda key: _owner_of_archived(key) in owners and not _lists(others, key)
    )
    messages = user.segments.live().filter(kind=Kind.CHAT).aggregate(count=Sum("count", default=0))["count"]
    user.segments.all().delete()
    yield "archived_messages", messages
    yield "archive_objects", len(keys)


def erase_recall_index(user_id: int) -> Iterator[tuple[str, int]]:
    """After the user's rows have gone, when no process can store another."""
    folder = folder_of_user(user_id)
    for stored in list(storage.walk(folder)):
        storage.delete(stored.key)
    yield from _erase_versions([folder], lambda key: True)


def erase_forgettings(user: User) -> Iterator[tuple[str, int]]:
    """By their ids, since the user may have had another name then."""
    ids = {id.hex for id in user.forgettings.values_list("pk", flat=True)}
    return _erase_forgettings(lambda match: match["id"] in ids)


def _erase_forgettings(is_theirs: Callable[[re.Match[str]], bool]) -> Iterator[tuple[str, int]]:
    def chosen(key: str) -> bool:
        match = forgettings.KEY.fullmatch(key)
        return bool(match and is_theirs(match))

    keys = [key for _, key in forgettings.listing() if chosen(key)]
    for key in keys:
        storage.delete(key)
    yield "forgettings", len(keys)
    yield from _erase_versions([forgettings.FOLDER], chosen)


def erase_strays(owner: str) -> Iterator[tuple[str, int]]:
    """Files under the name that the database does not know, such as those newer than a restored backup.

    Those that it knows are another holder's by now.
    """
    archived = [stored.key for label, stored in objects.stored_objects() if label.owner == owner]
    yield "archive_objects", _delete_unknown(archived, Segment.objects.all())
    for key in [stored.key for stored in storage.walk(objects.VECTORS)]:
        if _owner_of_archived(key) == owner and not _lists(Segment.objects.all(), key):
            storage.delete(key)
    artifacts = [key for key, _, its_owner in _run_files() if its_owner == owner]
    yield "artifacts", _delete_unknown(artifacts, Artifact.objects.all())
    yield from _erase_forgettings(
        lambda match: match["owner"] == owner and not Forgetting.objects.filter(pk=match["id"]).exists()
    )
    yield from _erase_versions(
        ARCHIVE_FOLDERS, lambda key: _owner_of_archived(key) == owner and not _lists(Segment.objects.all(), key)
    )
    yield from _erase_versions(
        RUN_FOLDERS,
        lambda key: _part_of_run_file(key, "owner") == owner and not Artifact.objects.filter(key=key).exists(),
    )


def erase_rotated_backups() -> Iterator[tuple[str, int]]:
    """A bucket that keeps versions may still have backups that have rotated out, and each holds everybody's rows."""
    return _erase_versions(["backups/"], lambda key: True)


def _erase_versions(folders: Iterable[str], chosen: Callable[[str], bool]) -> Iterator[tuple[str, int]]:
    """Deleting an object takes its versions too. This finds those of earlier deletions, and any that were refused."""
    for folder in folders:
        versions = storage.delete_versions(folder, chosen)
        yield "old_versions", versions.deleted
        yield VERSIONS_REFUSED, versions.refused


def _lists(segments: QuerySet[Segment], key: str) -> bool:
    return segments.filter(key=objects.object_key(key)).exists()


def _owner_of_archived(key: str) -> str | None:
    label = objects.parse_key(objects.object_key(key))
    return label.owner if label else None


def _part_of_run_file(key: str, part: str) -> str | None:
    match = RUN_FILE.match(key)
    return match[part] if match else None


def _delete_unknown(keys: list[str], rows: QuerySet[Any]) -> int:
    known = {key for batch in batches(keys) for key in rows.filter(key__in=batch).values_list("key", flat=True)}
    unknown = set(keys) - known
    for key in unknown:
        storage.delete(key)
    return len(unknown)


def _run_files() -> Iterator[tuple[str, str, str]]:
    """The key, run and owner of each file that any run has stored."""
    for folder in RUN_FOLDERS:
        for stored in storage.walk(folder):
            if match := RUN_FILE.match(stored.key):
                yield stored.key, match["run"], match["owner"]
