"""The stored format of the archive: gzipped JSON Lines, one record a line, under a key that describes them.

    chat-archive/2025/03/31/OWNER-v1-COUNT-SHA256.jsonl.gz

The key holds the format version, the number of lines and the checksum. So one write stores both the data and its
proof, and a listing is enough to rebuild the catalogue. The records' field names are part of the format.
"""

import gzip
import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

from memory import storage
from memory.errors import NotFound, Unavailable
from memory.models import Conversation, Message
from memory.models.chats import MessageQuerySet
from memory.storage import StoredObject
from memory.users import owner_of
from pipelines.models import Call, Event, Run

FORMAT = 1
FOLDERS = {"chat": "chat-archive", "trace": "trace-archive", "journal": "journal-archive"}
VECTORS = "chat-vectors/"
KINDS = {folder: kind for kind, folder in FOLDERS.items()}
KEY = re.compile(
    rf"(?P<folder>{'|'.join(KINDS)})/(?P<day>\d{{4}}/\d\d/\d\d)/"
    r"(?P<owner>[0-9a-f]{32})-v(?P<format>\d+)-(?P<count>\d+)-(?P<sha256>[0-9a-f]{64})\.jsonl\.gz"
)
CALL_FIELDS = (
    *("format", "key", "occurrence", "kind", "name", "task", "agent", "request", "result", "outcome", "discarded"),
    *("prompt_tokens", "completion_tokens", "attempt", "started_at", "finished_at"),
)
EVENT_FIELDS = ("kind", "detail", "attempt", "created_at")

Record = dict[str, Any]
encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class Unreadable(Unavailable):
    """Storage answered, but not with the object that was written."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"The archive object {key} is {problem}. `crewkeep archive --verify` says what to do.")
        self.key, self.problem = key, problem


@dataclass(frozen=True)
class Label:
    """What an object's key says about it."""

    kind: str
    day: date
    owner: str
    count: int
    sha256: str
    format: int = FORMAT

    @property
    def key(self) -> str:
        folder = f"{FOLDERS[self.kind]}/{self.day.isoformat().replace('-', '/')}"
        return f"{folder}/{self.owner}-v{self.format}-{self.count}-{self.sha256}.jsonl.gz"


def parse_key(key: str) -> Label | None:
    match = KEY.fullmatch(key)
    if match is None:
        return None
    day = date.fromisoformat(match["day"].replace("/", "-"))
    return Label(
        KINDS[match["folder"]], day, match["owner"], int(match["count"]), match["sha256"], int(match["format"])
    )


def vectors_key(key: str) -> str:
    """Where the vectors of a chat object are."""
    return f"{VECTORS}{key.partition('/')[2].removesuffix('.jsonl.gz')}.npz"


def object_key(key: str) -> str:
    """The key itself or, for a file of vectors, that of its object."""
    if not key.startswith(VECTORS):
        return key
    return f"{FOLDERS['chat']}/{key.removeprefix(VECTORS).removesuffix('.npz')}.jsonl.gz"


def pack(*, kind: str, day: date, username: str, records: Sequence[Record]) -> tuple[Label, bytes]:
    lines = "".join(f"{encoder.encode(record)}\n" for record in records)
    # With no time in the header, equal records get an equal key, so writing them again adds nothing.
    content = gzip.compress(lines.encode(), compresslevel=6, mtime=0)
    return Label(kind, day, owner_of(username), len(records), hashlib.sha256(content).hexdigest()), content


def write(label: Label, content: bytes) -> None:
    """Some servers accept a wrong checksum, so only reading the object back proves the write."""
    storage.write(label.key, content, content_type="application/gzip")
    fetch(label.key)


def fetch(key: str) -> bytes:
    label = parse_key(key)
    if label is None or label.format != FORMAT:
        raise Unreadable(key, "in a format that only a newer Crewkeep reads")
    try:
        content = storage.read(key)
    except NotFound:
        raise Unreadable(key, "missing") from None
    if hashlib.sha256(content).hexdigest() != label.sha256:
        raise Unreadable(key, "damaged")
    return content


def read(key: str, *, only: Collection[UUID] | None = None) -> list[Record]:
    """With `only`, lines that have none of those ids are not parsed."""
    lines = gzip.decompress(fetch(key)).splitlines()
    if only is not None:
        named = re.compile("|".join(map(str, only)).encode())
        lines = list(filter(named.search, lines))
    return [json.loads(line) for line in lines]


def delete(key: str) -> None:
    """The vectors go first, as only the object's key leads to them."""
    if key.startswith(FOLDERS["chat"]):
        storage.delete(vectors_key(key))
    storage.delete(key)


def stored_objects(kinds: Iterable[str] = FOLDERS) -> Iterator[tuple[Label, StoredObject]]:
    """Files that others have put in the same folders are left out."""
    for kind in kinds:
        for stored in storage.walk(f"{FOLDERS[kind]}/"):
            if label := parse_key(stored.key):
                yield label, stored


def utc_day(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def message_records(messages: MessageQuerySet, *, username: str) -> list[Record]:
    columns = (
        "conversation__session",
        "source_id",
        "role",
        "name",
        "created_at",
        "content",
        "event_id",
        "run_id",
        "pk",
        "is_withheld",
    )
    rows = messages.oldest_first().values_list(*columns)
    return [
        {
            "user": username,
            "session": session,
            "source_id": source_id,
            "role": role,
            "name": name,
            "created_at": _time_as_text(created_at),
            "content": content,
            "event_id": str(event_id),
            "run_id": run_id and str(run_id),
            # Orders messages of equal time.
            "position": position,
            **({"withheld": True} if is_withheld else {}),
        }
        for session, source_id, role, name, created_at, content, event_id, run_id, position, is_withheld in rows
    ]


def to_message(record: Record, *, conversation: Conversation, is_trace: bool) -> Message:
    return Message(
        conversation=conversation,
        user_id=conversation.user_id,
        event_id=UUID(record["event_id"]),
        source_id=record["source_id"],
        role=record["role"],
        name=record["name"],
        content=record["content"],
        is_trace=is_trace,
        is_withheld=record.get("withheld", False),
        run_id=record["run_id"] and UUID(record["run_id"]),
        created_at=datetime.fromisoformat(record["created_at"]),
    )


def journal_record(run: Run) -> Record:
    return {
        "user": run.user.username,
        "run_id": str(run.pk),
        "crew": run.crew,
        "status": run.status,
        "attempt": run.attempt,
        "finished_at": run.finished_at and _time_as_text(run.finished_at),
        "calls": [_with_times_as_text(call) for call in run.calls.order_by("id").values(*CALL_FIELDS)],
        "events": [_with_times_as_text(event) for event in run.events.order_by("id").values(*EVENT_FIELDS)],
    }


def to_journal(record: Record, *, run: Run) -> tuple[list[Call], list[Event]]:
    calls = [Call(run=run, **_with_times_parsed(call)) for call in record["calls"]]
    return calls, [Event(run=run, **_with_times_parsed(event)) for event in record["events"]]


def _time_as_text(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def _with_times_as_text(row: Any) -> Record:
    return {name: _time_as_text(value) if name.endswith("_at") else value for name, value in row.items()}


def _with_times_parsed(row: Record) -> Record:
    return {name: datetime.fromisoformat(value) if name.endswith("_at") else value for name, value in row.items()}
