"""The ledger of forgettings: one object for each, which outlives any database. It holds ids, and no words."""

import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User

from archive.models import Forgetting
from memory import storage
from memory.storage import StorageError
from memory.users import owner_of

FOLDER = "forgettings/"
FORMAT = 1
KEY = re.compile(rf"{FOLDER}(?P<owner>\w+)/(?P<id>[0-9a-f]{{32}})\.json\.gz")
TEAM = "team"


@dataclass(frozen=True)
class ForgettingEntry:
    owner: str
    # Both are None for a team's facts.
    account: int | None
    joined_at: str | None
    created_at: str
    # Whether the archive has been rewritten. After that, only an older database has anything to forget.
    finished: bool
    decision: dict[str, Any]

    def find_user(self) -> User | None:
        """The same account, under any name. One that a restore has made again from the archive has only the name."""
        joined_at = datetime.fromisoformat(self.joined_at or "")
        if same := User.objects.filter(pk=self.account or 0, date_joined=joined_at).first():
            return same
        candidates = User.objects.none() if self.finished else User.objects.all()
        return next((user for user in candidates.iterator() if owner_of(user.username) == self.owner), None)


def write(forgetting: Forgetting, *, finished: bool) -> None:
    user = forgetting.user
    entry = ForgettingEntry(
        owner=owner_of(user.username) if user else TEAM,
        account=forgetting.user_id,
        joined_at=user.date_joined.isoformat() if user else None,
        created_at=forgetting.created_at.isoformat(),
        finished=finished,
        decision=forgetting.decision,
    )
    key = f"{FOLDER}{entry.owner}/{forgetting.pk.hex}.json.gz"
    content = gzip.compress(json.dumps({"format": FORMAT, **vars(entry)}).encode(), compresslevel=3)
    storage.write(key, content, content_type="application/gzip")
    if storage.read(key) != content:
        raise StorageError(f"Storage did not return {key} as it was written. Check the server.")


def read(key: str) -> ForgettingEntry:
    try:
        fields = json.loads(gzip.decompress(storage.read(key)))
        if fields.pop("format") != FORMAT:
            raise StorageError(f"{key} is in a format that only a newer Crewkeep reads. Upgrade Crewkeep.")
        return ForgettingEntry(**fields)
    except (ValueError, KeyError, TypeError, EOFError, OSError) as error:
        raise StorageError(
            f"{key} is damaged, so what it forgot cannot be forgotten again. Put a copy back."
        ) from error


def listing() -> Iterator[tuple[UUID, str]]:
    for stored in storage.walk(FOLDER):
        if match := KEY.fullmatch(stored.key):
            yield UUID(match["id"]), stored.key
