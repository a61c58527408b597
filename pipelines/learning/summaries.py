"""Summaries by the model, where one is set."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from memory.chats import summaries
from memory.chats.summaries import first_words, without_secrets
from memory.errors import Unavailable
from memory.jobs.processes import stop_requested
from memory.models import Conversation, Message, Summary
from memory.text import one_line
from pipelines.learning.prompts import UnusableReply, ask_for_text
from pipelines.llm import chat

logger = logging.getLogger(__name__)

# After a large import there is more to do than one turn of the schedule should take. The next carries on.
ROUND_SECONDS = 60
ROUND_CONVERSATIONS = 5000


@dataclass(frozen=True)
class Summarised:
    summarised: int
    remaining: int


def summarise(*, conversation: Conversation) -> Summary | None:
    """Bring the summary up to date. Without a model, or with one that fails, it is extracted."""
    if chat.is_configured():
        try:
            return summaries.summarise(conversation=conversation, write=_write)
        except Unavailable as error:
            logger.warning("Extracting a summary, because the model failed: %s", error)
    return summaries.summarise(conversation=conversation)


def summarise_idle() -> Summarised:
    deadline = time.monotonic() + ROUND_SECONDS
    count = 0
    for conversation in summaries.idle_conversations()[:ROUND_CONVERSATIONS]:
        if time.monotonic() > deadline or stop_requested():
            break
        try:
            count += summarise(conversation=conversation) is not None
        except Unavailable as error:
            logger.warning("Conversation %s stays due, because its archive cannot be read: %s", conversation.pk, error)
    return Summarised(summarised=count, remaining=summaries.idle_conversations().count())


def _write(earlier: str, messages: Sequence[Message], words: int) -> str:
    lines = [one_line(f"{message.speaker}: {message.content}", summaries.WRITTEN_PART_TOKENS) for message in messages]
    text = ask_for_text("summarise", earlier=earlier, lines=lines, words=words)
    if not text:
        raise UnusableReply("The model's summary was empty.")
    return first_words(without_secrets(text), words * 5 // 4)
