"""Removing what was said, with its copies in summaries, traces, working state and Redis."""

import uuid
from collections.abc import Iterable

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memory import redis_server
from memory.chats import window
from memory.chats.flushing import flush_user
from memory.chats.redaction import Redactor
from memory.models.chats import Conversation, Message
from memory.recall.indexing import index_later


@transaction.atomic
def forget_messages(*, user: User, messages: QuerySet[Message]) -> int:
    """Delete these messages and the summaries made from them, and return the number of messages."""
    flush_user(user=user)
    messages = messages.filter(user=user)
    said_in = set(messages.filter(is_trace=False).values_list("conversation_id", flat=True))
    deleted = messages.delete()[1].get(Message._meta.label, 0)
    _summarise_again(user, said_in)
    transaction.on_commit(lambda: _drop_windows(user), robust=True)
    return deleted


@transaction.atomic
def forget_texts(*, user: User, texts: Iterable[str]) -> None:
    """Blank the texts wherever they were copied. What people said and saw is left to `forget_messages`."""
    redactor = Redactor(texts)
    flush_user(user=user)
    for trace in user.messages.filter(is_trace=True).only("user", "content").iterator():
        if (content := redactor.text(trace.content)) != trace.content:
            user.messages.filter(pk=trace.pk).update(content=content)
    for conversation in user.conversations.exclude(state={}):
        if (state := redactor.value(conversation.state)) != conversation.state:
            user.conversations.filter(pk=conversation.pk).update(state=state, revision=uuid.uuid4())
    for rejected in user.rejected_messages.all():
        if redactor.text(rejected.payload) != rejected.payload:
            rejected.delete()
    for summary in user.summaries.all():
        if (text := redactor.text(summary.text)) != summary.text:
            # A writer that is folding new messages into the old text must not bring that text back.
            user.conversations.filter(pk=summary.conversation_id).update(revision=uuid.uuid4())
            summary.delete()
            summary.text = text
            summary.save()
            index_later(user)
    transaction.on_commit(lambda: _drop_windows(user), robust=True)


def _summarise_again(user: User, conversation_ids: set[int]) -> None:
    Conversation.objects.filter(user=user, pk__in=conversation_ids).update(
        revision=uuid.uuid4(), summary_due_at=timezone.now()
    )
    user.summaries.filter(conversation_id__in=conversation_ids).delete()


def _drop_windows(user: User) -> None:
    """If Redis is down, the windows are stale by their revision, so they are never read and soon expire."""
    if redis := redis_server.client():
        window.drop_windows(redis, user.pk)
