"""Writing messages straight to SQL. Every path, the stream included, ends in `store_messages`."""

import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Coalesce, Greatest
from django.utils import timezone

from memory.chats import window
from memory.chats.entries import check_length, clean_label, clean_role
from memory.chats.transcripts import without_forgotten
from memory.models.chats import Contribution, Conversation, Message, Role
from memory.recall.indexing import index_later
from memory.text import storable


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
        transaction.on_commit(lambda: window.warm(conversation), robust=True)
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
