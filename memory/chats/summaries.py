"""Keeps each conversation's summary up to date, by folding new messages into the summary that it has.

The caller may pass a writer that asks a model. Without one, the summary is extracted: it is the sentences that cover
most of what the conversation was about, in their own order.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memory.archived import archive
from memory.models.chats import Conversation, Message, Role, Summary
from memory.recall.embeddings import index_later
from memory.search.tokens import tokenize
from memory.secrets import find_secret
from memory.text import estimate_tokens, storable

# How much a writer is given at once, so that a conversation of any length fits in memory and in a model's context.
EXTRACTED_PART_TOKENS = 50_000
WRITTEN_PART_TOKENS = 3_000
PAGE_MESSAGES = 500

HAN = "\u3400-\u9fff"
WORD = re.compile(rf"[{HAN}]|[^\W{HAN}]{{1,30}}")
SENTENCE_END = re.compile(r"(?<=[。！？；])|(?<=[.!?])\s+(?![a-z])|\n+")

# Given the summary so far, the messages since and a length in words, returns the new summary.
Writer = Callable[[str, Sequence[Message], int], str]


@dataclass(frozen=True)
class Sentence:
    line: str
    terms: frozenset[str]
    words: int
    weight: float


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


def extract_summary(earlier: str, messages: Sequence[Message], words: int) -> str:
    """Choose from the lines of the earlier summary and the sentences of the messages since."""
    longest = max(words // 3, 1)
    offered = [_sentence("", first_words(line, longest), weight=1.5) for line in earlier.splitlines()]
    for message in messages:
        # Answers can be looked up again. What the user said cannot.
        weight = 1.5 if message.role == Role.USER else 1.0
        speaker = f"{message.speaker}: "
        offered += [
            _sentence(speaker, first_words(text, longest), weight)
            for text in sentences(without_secrets(message.content))
        ]
    return "\n".join(offered[position].line for position in sorted(_choose(offered, words)))


def sentences(text: str) -> list[str]:
    pieces = [piece.strip() for piece in SENTENCE_END.split(text)]
    return [piece for piece in pieces if piece]


def without_secrets(text: str) -> str:
    """A summary is replayed into prompts long after the log is gone, so it follows the same rule as a fact."""
    if not find_secret(text):
        return text
    kept = "\n".join(sentence for sentence in sentences(text) if not find_secret(sentence))
    # A private key runs over many lines, of which only the first gives it away.
    return "" if "PRIVATE KEY" in text else kept


def count_words(text: str) -> int:
    """Words, with each Chinese character counted as one."""
    return len(WORD.findall(text))


def first_words(text: str, limit: int) -> str:
    for count, word in enumerate(WORD.finditer(text)):
        if count == limit:
            return text[: word.start()].rstrip() + "…"
    return text


def _archived(conversation: Conversation) -> list[Message]:
    """Forgetting a message deletes the summary, which was all that SQL had of these."""
    return [message for message in archive.messages_of(conversation) if not message.is_withheld]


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


def _sentence(speaker: str, text: str, weight: float) -> Sentence:
    return Sentence(speaker + text, frozenset(tokenize(text)), count_words(speaker + text), weight)


def _choose(offered: Sequence[Sentence], room: int) -> list[int]:
    """Take the sentence that adds most for its length, again and again. A term counts once, so repeats add nothing."""
    counts = Counter(term for sentence in offered for term in sentence.terms)
    # A topic recurs, while filler is everywhere. Long words and figures are seldom filler.
    worth = {
        term: (1 + math.log(count)) * math.log(1 + len(offered) / count) * (2 if _is_specific(term) else 1)
        for term, count in counts.items()
    }

    def gain(position: int) -> float:
        sentence = offered[position]
        # fsum does not depend on the order of a set, so every process picks the same sentences.
        return sentence.weight * math.fsum(worth[term] for term in sentence.terms) / (sentence.words + 8)

    chosen: list[int] = []
    candidates = [position for position, sentence in enumerate(offered) if sentence.words <= room]
    while candidates:
        best = max(candidates, key=gain)
        if not gain(best):
            break
        chosen.append(best)
        room -= offered[best].words
        worth.update(dict.fromkeys(offered[best].terms, 0.0))
        candidates = [position for position in candidates if offered[position].words <= room]
    return chosen


def _is_specific(term: str) -> bool:
    return term.isdigit() or (term.isalpha() and len(term) > 5)
