"""A conversation as the chat page shows it: messages, with the citations or the progress of their runs."""

import logging
from dataclasses import dataclass

from django.core.paginator import Page, Paginator

from archive.history import transcript
from memory.chats.transcripts import read_messages
from memory.errors import Unavailable
from memory.jobs import Status
from memory.models import Conversation, Message
from pipelines.assistant.answers import Exchange, get_exchanges
from project.web.progress import Progress, progress_of

logger = logging.getLogger(__name__)

PAGE_SIZE = 60


@dataclass(frozen=True)
class Turn:
    message: Message
    # For an answer of the policy assistant.
    exchange: Exchange | None
    # For a question that has no answer yet.
    progress: Progress | None


@dataclass(frozen=True)
class Transcript:
    turns: list[Turn]
    # Page 1 holds the newest messages.
    page: Page[Message]
    lacks_archive: bool

    @property
    def is_moving(self) -> bool:
        return any(turn.progress and turn.progress.run.is_active for turn in self.turns)


def read_transcript(*, conversation: Conversation, page: str | None = None) -> Transcript:
    user, lacks_archive = conversation.user, False
    # Read before the messages, so that a run which ends in between shows as working, and the page looks again.
    unanswered = conversation.runs.exclude(status=Status.SUCCEEDED).in_bulk()
    try:
        messages = transcript(conversation=conversation)
    except Unavailable as error:
        logger.warning("Showing a conversation without its archived messages: %s", error)
        messages, lacks_archive = read_messages(user=user, session=conversation.session), True
    spoken = [message for message in reversed(messages) if message.role in (Message.Role.USER, Message.Role.ASSISTANT)]
    shown = Paginator(spoken, PAGE_SIZE).get_page(page)
    exchanges = get_exchanges(user=user, run_ids={message.run_id for message in shown if message.run_id})

    def turn(message: Message) -> Turn:
        if message.run_id is None:
            return Turn(message, None, None)
        if message.role == Message.Role.ASSISTANT:
            return Turn(message, exchanges.get(message.run_id), None)
        run = unanswered.get(message.run_id)
        return Turn(message, None, progress_of(run) if run else None)

    return Transcript([turn(message) for message in reversed(shown)], shown, lacks_archive)
