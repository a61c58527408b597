"""Conversations, and the writing and reading of their messages. One is named by its user and a session label.

Every message reaches SQL through `add_message` or `store_messages`. Readers also see those that still wait in Redis.

The hot window is a conversation's latest messages and its working state. Redis holds a copy of what SQL said at one
revision of the conversation. A copy of any other revision is ignored, so a write is seen without reaching Redis.
"""

import json
import logging
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone
from more_itertools import chunked
from redis import Redis, RedisError

from memory import provenance, redis_server
from memory.chats.entries import decode_message, encode_message, pending_messages
from memory.database import BATCH_SIZE
from memory.models.chats import (
    Contribution,
    Conversation,
    ForgottenMessage,
    Message,
    Role,
    check_length,
    clean_label,
    clean_role,
)
from memory.recall.embeddings import index_later
from memory.text import storable

logger = logging.getLogger(__name__)

WINDOW_FORMAT = 2
WINDOW_COLUMNS = (
    "id",
    "user_id",
    "conversation_id",
    "event_id",
    "source_id",
    "role",
    "name",
    "content",
    "run_id",
    "created_at",
)


@dataclass(frozen=True)
class Window:
    messages: list[Message]
    state: dict[str, Any]
    state_authors: dict[str, str]


def get_conversation(*, user: User, session: str = "") -> Conversation:
    """The user's conversation of that name, started if need be. No name starts a new one."""
    session = clean_label(session, "session") or uuid.uuid4().hex
    return user.conversations.get_or_create(session=session)[0]


def add_message(
    *,
    conversation: Conversation,
    role: str,
    content: str,
    name: str = "",
    run_id: uuid.UUID | None = None,
    at: datetime | None = None,
    event_id: uuid.UUID | None = None,
    is_withheld: bool = False,
) -> Message:
    """Store a question or an answer in the caller's transaction, so that it commits with its run."""
    # An answer has been paid for by now, so it is kept whatever its length.
    if role != Role.ASSISTANT:
        check_length(content)
    message = Message(
        conversation=conversation,
        user_id=conversation.user_id,
        role=clean_role(role),
        name=clean_label(name, "name"),
        content=storable(content),
        run_id=run_id,
        event_id=event_id or uuid.uuid4(),
        is_withheld=is_withheld,
        created_at=at or timezone.now(),
    )
    with transaction.atomic():
        _note_activity([message])
        message.save()
        transaction.on_commit(lambda: warm_window(conversation), robust=True)
    return message


@transaction.atomic
def store_messages(messages: Sequence[Message]) -> list[Message]:
    """Insert, in order, those that are neither stored nor forgotten, and return them (without their primary keys)."""
    known = Message.objects.filter(event_id__in=[message.event_id for message in messages])
    seen = set(known.values_list("event_id", flat=True))
    new = []
    for message in _without_forgotten(messages):
        if message.event_id not in seen:
            seen.add(message.event_id)
            new.append(message)
    _note_activity(new)
    # Another process may be storing the same ones at this moment.
    Message.objects.bulk_create(new, ignore_conflicts=True)
    return new


def store_and_index(messages: Sequence[Message]) -> int:
    """Store the messages, have them embedded for recall, and count the new ones."""
    new = store_messages(messages)
    speakers = {message.user_id for message in new if not message.is_trace}
    for user in User.objects.filter(pk__in=speakers):
        index_later(user)
    return len(new)


def note_contributions(pairs: Iterable[tuple[int, uuid.UUID | str]]) -> None:
    """Each pair is a conversation's id and that of a run which wrote in it."""
    rows = [Contribution(conversation_id=conversation_id, run_id=run_id) for conversation_id, run_id in set(pairs)]
    Contribution.objects.bulk_create(rows, ignore_conflicts=True)


def _note_activity(messages: Sequence[Message]) -> None:
    """Call it before the insert. Its lock makes a conversation's ids commit in order, which summaries count on."""
    times = defaultdict(list)
    for message in messages:
        if not message.is_trace:
            times[message.conversation_id].append(message.created_at)
    idle = timedelta(minutes=settings.CREWKEEP_IDLE_MINUTES)
    # Locking in order of id keeps two batches from deadlocking.
    for conversation_id in sorted(times):
        newest = Value(max(times[conversation_id]))
        active_at = Greatest(Coalesce("active_at", newest), newest)
        Conversation.objects.filter(pk=conversation_id).update(
            revision=uuid.uuid4(), active_at=active_at, summary_due_at=active_at + idle
        )
    written = [message for message in messages if message.role != Role.USER and not message.is_trace]
    note_contributions((message.conversation_id, message.run_id) for message in written if message.run_id)


def read_messages(*, user: User, session: str = "", day: date | None = None, traces: bool = False) -> list[Message]:
    """A user's messages, oldest first, each with its conversation. Unflushed ones have no primary key yet."""
    # The stream is read first: an entry that leaves it meanwhile is in SQL by then.
    pending = pending_messages(user.pk)
    stored = user.messages.select_related("conversation").oldest_first()
    conversations = user.conversations.filter(pk__in={message.conversation_id for message in pending})
    if session:
        stored = stored.filter(conversation__session=session)
        conversations = conversations.filter(session=session)
    if day:
        stored = stored.filter(created_at__date=day)
        pending = [message for message in pending if timezone.localdate(message.created_at) == day]
    if not traces:
        stored = stored.shown()
        pending = [message for message in pending if not message.is_trace]
    wanted = conversations.in_bulk()
    pending = [message for message in pending if message.conversation_id in wanted]
    for message in pending:
        message.conversation = wanted[message.conversation_id]
    return hand_out(_with_pending(stored, pending))


def hand_out(messages: list[Message]) -> list[Message]:
    """Every function that returns messages passes them through here.

    Inside a run, it leaves out the withheld ones, and records that the run has seen the others.
    """
    if provenance.author() is None:
        return messages
    given = [message for message in messages if not message.is_withheld]
    provenance.seen(source for message in given for source in message.sources)
    return given


def _with_pending(stored: Iterable[Message], pending: Sequence[Message]) -> list[Message]:
    """Both in order of time, and each message once. Equal times keep the order of arrival."""
    messages = {message.event_id: message for message in stored}
    for message in _without_forgotten(pending):
        messages.setdefault(message.event_id, message)
    return sorted(messages.values(), key=lambda message: message.created_at)


def _without_forgotten(messages: Sequence[Message]) -> list[Message]:
    # Only another program can send a message again. A run that starts over writes new ones.
    ids = [message.event_id for message in messages if not message.run_id]
    forgotten: set[uuid.UUID] = set()
    for batch in chunked(ids, BATCH_SIZE):
        forgotten.update(ForgottenMessage.objects.filter(pk__in=batch).values_list("pk", flat=True))
    return [message for message in messages if message.event_id not in forgotten]


def read_window(*, conversation: Conversation) -> Window:
    """The latest messages, oldest first and unflushed ones included, with the working state."""
    redis = redis_server.client()
    window = _window_from_database(conversation) if redis is None else _window_with_pending(redis, conversation)
    provenance.seen(provenance.notes(conversation.pk, window.state, window.state_authors))
    return replace(window, messages=hand_out(window.messages))


def warm_window(conversation: Conversation) -> None:
    """Fill the window after a write, for the worker that is about to read it."""
    if redis := redis_server.client():
        _stored_window(redis, conversation)


def drop_windows(redis: Redis, user_id: int) -> int:
    keys = list(redis.scan_iter(_window_key(user_id, "*"), count=1000))
    if keys:
        redis.delete(*keys)
    return len(keys)


def _window_with_pending(redis: Redis, conversation: Conversation) -> Window:
    # The stream is read first: an entry that leaves it meanwhile is in SQL by then.
    pending = pending_messages(conversation.user_id)
    pending = [message for message in pending if message.conversation_id == conversation.pk and not message.is_trace]
    stored = _stored_window(redis, conversation)
    messages = _with_pending(stored.messages, pending)
    return replace(stored, messages=messages[-settings.CREWKEEP_WINDOW_MESSAGES :])


def _stored_window(redis: Redis, conversation: Conversation) -> Window:
    try:
        return _cached_window(redis, conversation)
    except RedisError as error:
        logger.warning("Reading a conversation from the database, because Redis failed: %s", error)
        return _window_from_database(conversation)


def _cached_window(redis: Redis, conversation: Conversation) -> Window:
    # The revision is read before the messages, so a copy can be newer than it claims but never older.
    revision = Conversation.objects.values_list("revision", flat=True).get(pk=conversation.pk).hex
    key, seconds = _window_key(conversation.user_id, conversation.pk), settings.CREWKEEP_WINDOW_SECONDS
    cached: Any = redis.getex(key, ex=seconds)
    copy = json.loads(cached or "{}")
    if (copy.get("format"), copy.get("revision")) == (WINDOW_FORMAT, revision):
        return Window([decode_message(payload) for payload in copy["messages"]], copy["state"], copy["state_authors"])

    window = _window_from_database(conversation)
    rows = [{column: getattr(message, column) for column in WINDOW_COLUMNS} for message in window.messages]
    copy = {
        "format": WINDOW_FORMAT,
        "revision": revision,
        "messages": [encode_message(row) for row in rows],
        "state": window.state,
        "state_authors": window.state_authors,
    }
    redis.set(key, json.dumps(copy, ensure_ascii=False), ex=seconds)
    return window


def _window_from_database(conversation: Conversation) -> Window:
    latest = conversation.messages.said().oldest_first().reverse()[: settings.CREWKEEP_WINDOW_MESSAGES]
    messages = [Message(**row) for row in reversed(latest.values(*WINDOW_COLUMNS))]
    state, authors = Conversation.objects.values_list("state", "state_authors").get(pk=conversation.pk)
    return Window(messages, state, authors)


def _window_key(user_id: int, conversation_id: int | str) -> str:
    return redis_server.key("chats", "user", user_id, "window", conversation_id)
