"""A conversation is named by its user and a session, which is any label the caller likes."""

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
from memory.chats.entries import check_length, clean_label, clean_role, decode, encode, pending_messages
from memory.database import BATCH_SIZE
from memory.models.chats import Contribution, Conversation, ForgottenMessage, Message, Role
from memory.recall.embeddings import index_later
from memory.text import storable

# MERGED memory.chats.conversations: Reading messages back, whether they have reached SQL or still wait in the stream.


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
    return hand_out(with_pending(stored, pending))


def hand_out(messages: list[Message]) -> list[Message]:
    """What a reader returns. A run gets no withheld message, and is linked to the others."""
    if provenance.author() is None:
        return messages
    given = [message for message in messages if not message.is_withheld]
    provenance.seen(source for message in given for source in message.sources)
    return given


def without_forgotten(messages: Sequence[Message]) -> list[Message]:
    """Only another program can send a message again. A run that starts over writes new ones."""
    ids = [message.event_id for message in messages if not message.run_id]
    forgotten = {row.pk for batch in chunked(ids, BATCH_SIZE) for row in ForgottenMessage.objects.filter(pk__in=batch)}
    return [message for message in messages if message.event_id not in forgotten]


def with_pending(stored: Iterable[Message], pending: Sequence[Message]) -> list[Message]:
    """Both in order of time, and each message once. Equal times keep the order of arrival."""
    messages = {message.event_id: message for message in stored}
    for message in without_forgotten(pending):
        messages.setdefault(message.event_id, message)
    return sorted(messages.values(), key=lambda message: message.created_at)


# MERGED memory.chats.conversations: The hot window: a conversation's latest messages and its working state, kept in Redis while it is in use.
#
# Redis holds a copy of what SQL said at one revision of the conversation. A copy of any other revision is ignored, so no
# writer has to reach Redis to make its write seen.


logger = logging.getLogger(__name__)

FORMAT = 2
COLUMNS = (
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


def read_window(*, conversation: Conversation) -> Window:
    """The latest messages, oldest first and unflushed ones included, with the working state."""
    pending = [
        message
        for message in pending_messages(conversation.user_id)
        if message.conversation_id == conversation.pk and not message.is_trace
    ]
    stored = _read(conversation)
    latest = with_pending(stored.messages, pending)[-settings.CREWKEEP_WINDOW_MESSAGES :]
    provenance.seen(provenance.notes(conversation.pk, stored.state, stored.state_authors))
    return replace(stored, messages=hand_out(latest))


def warm(conversation: Conversation) -> None:
    """Fill the window after a write, for the worker that is about to read it."""
    if redis_server.client() is not None:
        _read(conversation)


def drop_windows(redis: Redis, user_id: int) -> int:
    keys = list(redis.scan_iter(_key(user_id, "*"), count=1000))
    if keys:
        redis.delete(*keys)
    return len(keys)


def _read(conversation: Conversation) -> Window:
    if (redis := redis_server.client()) is not None:
        try:
            return _through(redis, conversation)
        except RedisError as error:
            logger.warning("Reading a conversation from the database, because Redis failed: %s", error)
    return _window(_snapshot(conversation))


def _through(redis: Redis, conversation: Conversation) -> Window:
    # The revision is read before the messages, so a copy can be newer than it claims but never older.
    revision = Conversation.objects.values_list("revision", flat=True).get(pk=conversation.pk).hex
    key, seconds = _key(conversation.user_id, conversation.pk), settings.CREWKEEP_WINDOW_SECONDS
    cached: Any = redis.getex(key, ex=seconds)
    snapshot = json.loads(cached or "{}")
    if (snapshot.get("format"), snapshot.get("revision")) == (FORMAT, revision):
        return _window(snapshot)
    snapshot = _snapshot(conversation)
    redis.set(key, json.dumps({"format": FORMAT, "revision": revision, **snapshot}, ensure_ascii=False), ex=seconds)
    return _window(snapshot)


def _snapshot(conversation: Conversation) -> dict[str, Any]:
    latest = conversation.messages.said().oldest_first().reverse()[: settings.CREWKEEP_WINDOW_MESSAGES]
    return {
        "messages": [encode(dict(row)) for row in reversed(latest.values(*COLUMNS))],
        **Conversation.objects.values("state", "state_authors").get(pk=conversation.pk),
    }


def _window(snapshot: dict[str, Any]) -> Window:
    messages = [decode(payload) for payload in snapshot["messages"]]
    return Window(messages, snapshot["state"], snapshot["state_authors"])


def _key(user_id: int, conversation_id: int | str) -> str:
    return redis_server.key("chats", "user", user_id, "window", conversation_id)


# MERGED memory.chats.conversations: Writing messages straight to SQL. Every path, the stream included, ends in `store_messages`.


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
        transaction.on_commit(lambda: warm(conversation), robust=True)
    return message


@transaction.atomic
def store_messages(messages: Sequence[Message]) -> list[Message]:
    """Insert, in order, those that are neither stored nor forgotten, and return them (without their primary keys)."""
    known = Message.objects.filter(event_id__in=[message.event_id for message in messages])
    seen = set(known.values_list("event_id", flat=True))
    new = []
    for message in without_forgotten(messages):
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
    if speakers := {message.user_id for message in new if not message.is_trace}:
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


# MERGED memory.chats.conversations: A conversation is named by its user and a session, which is any label the caller likes.


def get_conversation(*, user: User, session: str = "") -> Conversation:
    """The user's conversation of that name, started if need be. No name starts a new one."""
    session = clean_label(session, "session") or uuid.uuid4().hex
    return user.conversations.get_or_create(session=session)[0]
