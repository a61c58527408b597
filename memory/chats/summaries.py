"""Keeping each conversation's summary up to date. New messages are folded into the summary that it has."""

from collections.abc import Callable, Iterator, Sequence

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memory.chats.extracts import extract_summary
from memory.models.chats import Conversation, Message, Summary
from memory.recall.indexing import index_later
from memory.text import estimate_tokens, storable

# Given the summary so far, the messages since and a length in words, returns the new summary.
Writer = Callable[[str, Sequence[Message], int], str]

# How much a writer is given at once, so that a conversation of any length fits in memory and in a model's context.
EXTRACTED_PART_TOKENS = 50_000
WRITTEN_PART_TOKENS = 3_000


def idle_conversations() -> QuerySet[Conversation]:
    """Those that have gone quiet since their last summary. The latest come first: they are the next to be needed."""
    return Conversation.objects.filter(summary_due_at__lte=timezone.now()).order_by("-summary_due_at")


def summarise(*, conversation: Conversation, write: Writer | None = None) -> Summary | None:
    """Bring the summary up to date, by extraction unless a writer is given.

    Returns None if nothing was said, or if the conversation changed meanwhile, in which case it is still due.
    """
    conversation = Conversation.objects.select_related("user").get(pk=conversation.pk)
    earlier = Summary.objects.filter(conversation=conversation).first()
    text, last_id = (earlier.text, earlier.last_message_id) if earlier else ("", 0)
    new = conversation.messages.said().filter(pk__gt=last_id).order_by("pk")
    summary = earlier
    for part in _parts(new, WRITTEN_PART_TOKENS if write else EXTRACTED_PART_TOKENS):
        text = (write or extract_summary)(text, part, settings.CREWKEEP_SUMMARY_WORDS)
        summary = Summary(
            conversation=conversation,
            user=conversation.user,
            text=storable(text),
            method=Summary.Method.MODEL if write else Summary.Method.EXTRACTED,
            last_message_id=max(message.pk for message in part),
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


def _parts(messages: QuerySet[Message], tokens: int) -> Iterator[list[Message]]:
    """Pages by id, because a cursor would stay open while the model writes."""
    part: list[Message] = []
    size = last_id = 0
    while page := list(messages.filter(pk__gt=last_id)[:500]):
        last_id = page[-1].pk
        for message in page:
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
