"""The files that storage has and a restored database does not know, because they are newer than the backup.

A run's file goes back to its owner, who can read and delete it. Nothing says what it was made from, so no model is
given it. Any other file is a stray, and is deleted once no backup that has a row for it is left.
"""

import hashlib
import re
from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from archive.backups.store import list_backups
from archive.models import Stray
from memory import storage
from memory.jobs.job import Status
from memory.knowledge import originals
from memory.knowledge.models import Ingestion, Version
from memory.storage import StoredObject
from memory.users import owner_of
from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import FOLDERS, content_type
from pipelines.models import Run

KINDS = {folder.partition("/")[0]: kind for kind, folder in FOLDERS.items()}
RUN_FILE = re.compile(r"(?P<top>\w+)/(?:\d+/)+(?P<run>[0-9a-f-]{36})/(?P<owner>\w+)/\w+/(?P<name>.+)")
LOST = "This run is newer than a backup that was restored. Only its files were found."


@dataclass(frozen=True)
class LaterFiles:
    returned: int
    strays: int


def account_for_later_files() -> LaterFiles:
    """Call it while no server runs, since an object is written before its row."""
    known = _known_keys()
    owners = {owner_of(user.username): user for user in User.objects.all()}
    returned = strays = 0
    for prefix in (*(f"{top}/" for top in KINDS), originals.PREFIX):
        for stored in sorted(storage.walk(prefix), key=lambda stored: stored.modified_at):
            if stored.key in known:
                continue
            match = RUN_FILE.fullmatch(stored.key)
            if match and match["owner"] in owners:
                _return_to(owners[match["owner"]], stored, match)
                returned += 1
            else:
                Stray.objects.get_or_create(key=stored.key, defaults={"stored_at": stored.modified_at})
                strays += 1
    return LaterFiles(returned, strays)


def prune_strays() -> int:
    """A restore may be a mistake, and the later backup that mends it needs its files."""
    strays = list(Stray.objects.all())
    if not strays:
        return 0
    backups, known, deleted = list_backups(), _known_keys(), 0
    for stray in strays:
        if not any(stray.stored_at <= backup.created_at <= stray.found_at for backup in backups):
            if stray.key not in known:
                storage.delete(stray.key)
                deleted += 1
            stray.delete()
    return deleted


def _known_keys() -> set[str]:
    return {
        *Artifact.objects.values_list("key", flat=True),
        *Version.objects.values_list("source_key", flat=True),
        *Ingestion.objects.values_list("source_key", flat=True),
    }


def _return_to(user: User, stored: StoredObject, match: re.Match[str]) -> None:
    file = {
        "user": user,
        "kind": KINDS[match["top"]],
        "key": stored.key,
        "content_type": content_type(match["name"]),
        "size": stored.size,
        "sha256": hashlib.sha256(storage.read(stored.key)).hexdigest(),
        "is_withheld": True,
        "created_at": stored.modified_at,
    }
    lost = {"user": user, "crew": "(unknown)", "status": Status.CANCELLED, "error": LOST, "cleared": Run.Cleared.INPUTS}
    with transaction.atomic():
        times = {"created_at": stored.modified_at, "finished_at": timezone.now()}
        run, _ = Run.objects.get_or_create(pk=match["run"], defaults=lost | times)
        run.row().update(links=Run.Links.LOST)
        # An earlier file of this name was deleted when this one replaced it.
        run.artifacts.update_or_create(name=match["name"], defaults=file)
