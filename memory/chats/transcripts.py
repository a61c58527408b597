"""Reading messages back, whether they have reached SQL or still wait in the stream."""

from collections.abc import Iterable, Sequence
from datetime import date

from django.contrib.auth.models import User
from django.utils import timezone

from memory import provenance
from memory.batches import batches
from memory.chats import stream
from memory.models.chats import ForgottenMessage, Message


def read_messages(*, user: User, session: str = "", day: date | None = None, traces: bool = False) -> list[Message]:
    """A user's messages, oldest first, each with its conversation. Unflushed ones have no primary key yet."""
    # The stream is read first: an entry that leaves it meanwhile is in SQL by then.
    pending = stream.pending_messages(user.pk)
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
    forgotten = {row.pk for batch in batches(ids) for row in ForgottenMessage.objects.filter(pk__in=batch)}
    return [message for message in messages if message.event_id not in forgotten]


def with_pending(stored: Iterable[Message], pending: Sequence[Message]) -> list[Message]:
    """Both in order of time, and each message once. Equal times keep the order of arrival."""
    messages = {message.event_id: message for message in stored}
    for message in without_forgotten(pending):
        messages.setdefault(message.event_id, message)
    return sorted(messages.values(), key=lambda message: message.created_at)
