"""Keeping each conversation's summary up to date. New messages are folded into the summary that it has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memory.chats.extracts import extract_summary
from memory.chats.signals import said_elsewhere
from memory.models.chats import Conversation, Message, Summary
from memory.recall.indexing import index_later
from memory.text import estimate_tokens, storable

# Given the summary so far, the messages since and a length in words, returns the new summary.
Writer = Callable[[str, Sequence[Message], int], str]

# How much a writer is given at once, so that a conversation of any length fits in memory and in a model's context.
EXTRACTED_PART_TOKENS = 50_000
WRITTEN_PART_TOKENS = 3_000
PAGE_MESSAGES = 500


def idle_conversations() -> QuerySet[Conversation]:
    """Those that have gone quiet since their last summary. The latest come first: they are the next to be needed."""
    return Conversation.objects.filter(summary_due_at__lte=timezone.now()).order_by("-summary_due_at")


def summarise(*, conversation: Conversation, write: Writer | None = None) -> Summary | None:
    """Bring the summary up to date, by extraction unless a writer is given.

    Returns None if nothing was said, or if the conversation changed meanwhile, in which case it is still due.
    """
    try:
        conversation = Conversation.objects.select_related("user").get(pk=conversation.pk)
    except Conversation.DoesNotExist:
        return None  # Its user was erased while it waited for its turn.
    earlier = Summary.objects.filter(conversation=conversation).first()
    text, last_id = (earlier.text, earlier.last_message_id) if earlier else ("", 0)
    new = chain([] if earlier else _archived(conversation), _stored(conversation, after=last_id))
    summary = earlier
    for part in _parts(new, WRITTEN_PART_TOKENS if write else EXTRACTED_PART_TOKENS):
        text = (write or extract_summary)(text, part, settings.CREWKEEP_SUMMARY_WORDS)
        last_id = max(last_id, *(message.pk or 0 for message in part))
        summary = Summary(
            conversation=conversation,
            user=conversation.user,
            text=storable(text),
            method=Summary.Method.MODEL if write else Summary.Method.EXTRACTED,
            last_message_id=last_id,
            created_at=conversation.active_at or part[-1].created_at,
        )
    with transaction.atomic():
        # The revision also changes when something is forgotten, which a summary of the old text must not bring back.
        unchanged = Conversation.objects.filter(pk=conversation.pk, revision=conversation.revision)
        if not unchanged.update(summary_due_at=None):
            return None
        if summary is not None and summary is not earlier:
            Summary.objects.filter(conversation=conversation).delete()
            summary.save()
            index_later(conversation.user)
    return summary


def _archived(conversation: Conversation) -> list[Message]:
    """Forgetting a message deletes the summary, which was all that SQL had of these."""
    replies: list[Any] = said_elsewhere.send(Conversation, conversation=conversation)
    return [message for _, messages in replies for message in messages if not message.is_withheld]


def _stored(conversation: Conversation, *, after: int) -> Iterator[Message]:
    """Pages by id, because a cursor would stay open while the model writes."""
    while page := list(conversation.messages.said().filter(pk__gt=after).order_by("pk")[:PAGE_MESSAGES]):
        yield from page
        after = page[-1].pk


def _parts(messages: Iterable[Message], tokens: int) -> Iterator[list[Message]]:
    part: list[Message] = []
    size = 0
    for message in messages:
        cost = estimate_tokens(message.content) + 5
        if part and size + cost > tokens:
            yield _by_time(part)
            part, size = [], 0
        part.append(message)
        size += cost
    if part:
        yield _by_time(part)


def _by_time(messages: list[Message]) -> list[Message]:
    return sorted(messages, key=lambda message: message.created_at)
