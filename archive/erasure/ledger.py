"""The ledger of erasures: one small object for each, which outlives any database. It holds no name."""

import json
import re
from dataclasses import asdict, dataclass
from datetime import datetime
from uuid import UUID

from django.contrib.auth.models import User

from memory import storage
from memory.storage import StorageError
from memory.users import owner_of

FOLDER = "erasures/"
FORMAT = 1
NAME = re.compile(r"([0-9a-f]{32})\.json")


@dataclass(frozen=True)
class ErasureEntry:
    id: UUID
    owner: str
    account: int
    joined_at: datetime
    started_at: datetime
    # From then on, storage holds nothing of the person but older backups.
    finished_at: datetime | None

    def find_user(self) -> User | None:
        """The erased account, even under an earlier name, and never a later one that has taken its name."""
        users = User.objects.filter(date_joined__lte=self.started_at)
        if same := users.filter(pk=self.account, date_joined=self.joined_at).first():
            return same
        return next((user for user in users.iterator() if owner_of(user.username) == self.owner), None)


def write(entry: ErasureEntry) -> None:
    content = json.dumps({"format": FORMAT, **asdict(entry)}, default=str).encode()
    storage.write(_key(entry.id), content, content_type="application/json")
    if storage.read(_key(entry.id)) != content:
        raise StorageError(f"Storage did not return {_key(entry.id)} as it was written. Check the server.")


def read(id: UUID) -> ErasureEntry:
    try:
        fields = json.loads(storage.read(_key(id)))
        if fields["format"] != FORMAT:
            raise StorageError(f"{_key(id)} is in a format that only a newer Crewkeep reads. Upgrade Crewkeep.")
        times = {
            name: value and datetime.fromisoformat(value) for name, value in fields.items() if name.endswith("_at")
        }
        return ErasureEntry(id=id, owner=fields["owner"], account=fields["account"], **times)
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{_key(id)} is damaged, so that erasure cannot be applied. Put a copy back.") from error


def ids() -> set[UUID]:
    names = (stored.key.removeprefix(FOLDER) for stored in storage.walk(FOLDER))
    matches = map(NAME.fullmatch, names)
    return {UUID(match[1]) for match in matches if match}


def _key(id: UUID) -> str:
    return f"{FOLDER}{id.hex}.json"
