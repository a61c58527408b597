"""Importing chats from JSON Lines. A message is identified by its user, session and id, so a repeat adds nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from django.contrib.auth.models import User

from memory.archived import archive
from memory.chats.conversations import get_conversation, store_messages
from memory.chats.entries import Entry, imported_event_id, to_fields
from memory.errors import InvalidInput
from memory.jsonl import JsonLine
from memory.models.chats import Conversation, Message, Role, check_length, clean_label, clean_role
from memory.recall.embeddings import index_later
from memory.times import parse_time
from memory.users import get_user

BATCH_SIZE = 500
# What other chat programs call the same roles.
ROLE_NAMES = {
    "human": Role.USER,
    "ai": Role.ASSISTANT,
    "bot": Role.ASSISTANT,
    "model": Role.ASSISTANT,
    "developer": Role.SYSTEM,
    "function": Role.TOOL,
}


@dataclass(frozen=True, order=True)
class BrokenLine:
    line: int
    error: str


@dataclass
class ImportedChats:
    imported: int = 0
    unchanged: int = 0
    # They were imported before, and stay forgotten.
    forgotten: int = 0
    errors: list[BrokenLine] = field(default_factory=list)


def import_chats(lines: Iterable[JsonLine]) -> ImportedChats:
    """Store every sound line, in the order of the file, and report the others by number."""
    result = ImportedChats()
    reader = _ChatReader()
    batch: dict[int, Message] = {}
    for line in lines:
        try:
            if message := reader.message(line):
                batch[line.number] = message
            else:
                result.forgotten += 1
        except InvalidInput as error:
            result.errors.append(BrokenLine(line.number, str(error)))
        if len(batch) == BATCH_SIZE:
            _store(batch, result)
            batch = {}
    _store(batch, result)
    for user in reader.users:
        index_later(user)
    result.errors.sort()
    return result


def _store(batch: dict[int, Message], result: ImportedChats) -> None:
    messages = list(batch.values())
    archived = archive.holding(messages)
    unarchived = [message for message in messages if message.event_id not in archived]
    new = {id(message) for message in store_messages(unarchived)}
    result.imported += len(new)
    repeats = {number: message for number, message in batch.items() if id(message) not in new}
    stored = Message.objects.filter(event_id__in=[message.event_id for message in repeats.values()])
    # Forgetting may have left a note in the place of a withheld reply.
    contents = dict(stored.filter(is_withheld=False).values_list("event_id", "content"))
    for number, message in repeats.items():
        if contents.get(message.event_id, message.content) == message.content:
            result.unchanged += 1
        else:
            error = f"Line {number}: Another message of this session has the id {message.source_id!r}. Give it its own."
            result.errors.append(BrokenLine(number, error))


class _ChatReader:
    """Turns rows into unsaved messages, looking each user and conversation up once."""

    def __init__(self) -> None:
        self.users: set[User] = set()
        self._user = cache(get_user)
        self._forgotten = cache(lambda user: set(user.forgotten_messages.values_list("event_id", flat=True)))
        self._conversation = lru_cache(maxsize=1000)(self._open)

    def _open(self, username: str, session: str) -> Conversation:
        user = self._user(username)
        self.users.add(user)
        return get_conversation(user=user, session=session)

    def message(self, line: JsonLine) -> Message | None:
        """None for one that has been forgotten, whose conversation may have been deleted too."""
        row = {name.strip().lower(): value for name, value in line.parse().items()}
        try:
            return self._from_row(row)
        except InvalidInput as error:
            raise InvalidInput(f"Line {line.number}: {error}") from error

    def _from_row(self, row: dict[str, Any]) -> Message | None:
        # Everything is checked first, so that a broken line leaves no empty user or conversation behind.
        username, session, source_id = (_label(row, name) for name in ("user", "session", "id"))
        role = _label(row, "role").lower()
        role = clean_role(ROLE_NAMES.get(role, role))
        name = clean_label(_text(row, "name"), "name") if row.get("name") else ""
        created_at = parse_time(_label(row, "created_at"))
        content = _text(row, "content")
        check_length(content)
        user = self._user(username)
        event_id = imported_event_id(username=user.username, session=session, source_id=source_id)
        if event_id in self._forgotten(user):
            return None
        entry = Entry(
            role=role,
            name=name,
            content=content,
            source_id=source_id,
            created_at=created_at,
            event_id=event_id,
        )
        return Message(**to_fields(self._conversation(username, session), entry))


def _text(row: dict[str, Any], name: str) -> str:
    value = row.get(name)
    if value is None:
        raise InvalidInput(f'"{name}" is missing.')
    if isinstance(value, bool | list | dict):
        raise InvalidInput(f'"{name}" must be text.')
    return str(value)


def _label(row: dict[str, Any], name: str) -> str:
    label = clean_label(_text(row, name), name)
    if not label:
        raise InvalidInput(f'"{name}" is empty.')
    return label
