"""A message on its way to SQL: what makes it acceptable, and the form in which Redis holds it."""

import json
import uuid
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.conf import settings
from django.utils import timezone

from memory import provenance
from memory.errors import InvalidInput, TooLarge
from memory.models.chats import LABEL_LENGTH, Conversation, Message, Role
from memory.text import storable

FORMAT = 1
ROLES = frozenset(Role.values)


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """A message to log. Entries with the same `event_id` are stored once, so a caller may safely send one again."""

    role: str
    content: str
    name: str = ""
    source_id: str = ""
    is_trace: bool = False
    run_id: uuid.UUID | None = None
    event_id: uuid.UUID = field(default_factory=uuid.uuid4)
    created_at: datetime = field(default_factory=timezone.now)


def imported_event_id(*, username: str, session: str, source_id: str) -> uuid.UUID:
    """The identity of a message from outside, which is the same wherever and however often it is imported."""
    return uuid.uuid5(uuid.NAMESPACE_URL, json.dumps(["crewkeep:message", username, session, source_id]))


def clean_label(text: str, what: str) -> str:
    if len(text) > LABEL_LENGTH:
        raise TooLarge(f"The {what} has {len(text):,} characters, and the limit is {LABEL_LENGTH}.")
    return storable(text).strip()


def check_length(content: str) -> None:
    limit = settings.CREWKEEP_MAX_MESSAGE_CHARS
    if len(content) > limit:
        raise TooLarge(
            f"The message has {len(content):,} characters, and the limit is {limit:,}. "
            "Shorten it, or raise CREWKEEP_MAX_MESSAGE_CHARS."
        )


def clean_role(role: str) -> str:
    if role not in ROLES:
        raise InvalidInput(f"The role {role[:40]!r} is unknown. Use one of: {', '.join(Role.values)}.")
    return role


def to_fields(conversation: Conversation, entry: Entry) -> dict[str, Any]:
    """The columns of an entry's row, checked and cleaned so that any database takes them."""
    content, name = entry.content, entry.name
    if entry.is_trace:
        # A run must not fail over its own log. Its journal has the whole text.
        content, name = content[: settings.CREWKEEP_MAX_MESSAGE_CHARS], name[:LABEL_LENGTH]
    check_length(content)
    if entry.created_at.tzinfo is None:
        raise InvalidInput("The time of a message needs a time zone.")
    return {
        "user_id": conversation.user_id,
        "conversation_id": conversation.pk,
        "event_id": entry.event_id,
        "source_id": clean_label(entry.source_id, "id"),
        "role": clean_role(entry.role),
        "name": clean_label(name, "name"),
        "content": storable(content),
        "is_trace": entry.is_trace,
        # A reply that a crew's own code logs was written in its run, like any other.
        "run_id": entry.run_id or (None if entry.role == Role.USER else provenance.author()),
        "created_at": entry.created_at,
    }


_encoder = json.JSONEncoder(default=str, ensure_ascii=False, separators=(",", ":"))


def encode(fields: dict[str, Any]) -> str:
    return _encoder.encode({"format": FORMAT, **fields})


def decode(payload: str | bytes) -> Message:
    """The unsaved row that `encode` described."""
    try:
        fields = json.loads(payload)
        if (found := fields.pop("format")) != FORMAT:
            raise ValueError(f"its format is {found!r}, and this version reads {FORMAT}")
        fields["event_id"] = uuid.UUID(fields["event_id"])
        fields["run_id"] = fields["run_id"] and uuid.UUID(fields["run_id"])
        fields["created_at"] = datetime.fromisoformat(fields["created_at"])
        return Message(**fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InvalidInput(f"The log entry cannot be read: {error!r}") from error
