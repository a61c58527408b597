"""Reading messages back, whether they have reached SQL or still wait in the stream."""

from collections.abc import Iterable
from datetime import date

from django.contrib.auth.models import User
from django.utils import timezone

from memory.chats import stream
from memory.models.chats import Message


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
    return with_pending(stored, pending)


def with_pending(stored: Iterable[Message], pending: Iterable[Message]) -> list[Message]:
    """Both in order of time, and each message once. Equal times keep the order of arrival."""
    messages = {message.event_id: message for message in stored}
    for message in pending:
        messages.setdefault(message.event_id, message)
    return sorted(messages.values(), key=lambda message: message.created_at)
