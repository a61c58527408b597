"""A conversation as the chat page shows it: messages, with the citations or the progress of their runs."""

import logging
import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.contrib.auth.models import User
from django.core.paginator import Page, Paginator
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value, When
from django.db.models.functions import Coalesce, Left
from django.utils import timezone
from django.utils.translation import gettext as _

from archive.cold.history import transcript
from memory.chats.conversations import read_messages
from memory.errors import Unavailable
from memory.jobs.job import Status
from memory.models import Conversation, Mention, Message
from pipelines.assistant.answers import Exchange, get_exchanges
from pipelines.assistant.intents import GREETING, is_statement
from pipelines.assistant.reports import PLANNED, WRITTEN
from pipelines.llm import chat
from pipelines.models import Call, Run
from pipelines.reminders.delivery import SESSION
from pipelines.reminders.schedule import unread_reminders
from project.web.models import Feedback

logger = logging.getLogger(__name__)

TITLE_LENGTH = 120

# After this long in the queue, the page says that no worker is free.
PATIENCE = timedelta(seconds=20)

PAGE_SIZE = 60
REMEMBER = re.compile(r"\W*(?:(?:please )?(?:remember|note) (?:that|i|my)\b|请?记住)", re.IGNORECASE)


@dataclass(frozen=True)
class Progress:
    run: Run
    done: tuple[str, ...] = ()
    doing: str = ""


@dataclass(frozen=True)
class Unlearned:
    statement: Message
    is_remembered: bool


@dataclass(frozen=True)
class Turn:
    message: Message
    # For an answer of the policy assistant.
    exchange: Exchange | None
    # For a question that has no answer yet.
    progress: Progress | None
    # The question's time for its answer too, so that no date comes between them.
    asked_at: datetime
    # What the person marked this answer as.
    verdict: str = ""
    # For the reply to a statement that nothing learns from, as no model is set.
    unlearned: Unlearned | None = None


@dataclass(frozen=True)
class Transcript:
    turns: list[Turn]
    # Page 1 holds the newest messages.
    page: Page[Message]
    lacks_archive: bool

    @property
    def is_moving(self) -> bool:
        return any(turn.progress and turn.progress.run.is_active for turn in self.turns)


def titled_conversations(*, user: User) -> QuerySet[Conversation]:
    """The latest first. A `title` is the first thing said, or once that has been archived, the summary."""
    said = Message.objects.shown().oldest_first().filter(conversation=OuterRef("pk")).exclude(role=Message.Role.SYSTEM)
    opening = Left(Coalesce(Subquery(said.values("content")[:1]), "summary__text"), TITLE_LENGTH)
    title = Case(When(Q(session=SESSION), then=Value(_("Reminders"))), default=opening, output_field=TextField())
    has_unread = Exists(unread_reminders(user=user).filter(conversation=OuterRef("pk")))
    return user.conversations.annotate(title=title, has_unread=has_unread).order_by("-active_at", "-pk")


def read_transcript(*, conversation: Conversation, page: str | None = None) -> Transcript:
    user, lacks_archive = conversation.user, False
    # Read before the messages, so that a run which ends in between shows as working, and the page looks again.
    unanswered = conversation.runs.exclude(status=Status.SUCCEEDED).in_bulk()
    try:
        messages = transcript(conversation=conversation)
    except Unavailable as error:
        logger.warning("Showing a conversation without its archived messages: %s", error)
        messages, lacks_archive = read_messages(user=user, session=conversation.session), True
    spoken = in_turns([message for message in messages if message.role in (Message.Role.USER, Message.Role.ASSISTANT)])
    shown = Paginator(spoken[::-1], PAGE_SIZE).get_page(page)
    run_ids = {message.run_id for message in shown if message.run_id}
    asked = [each for each in spoken if each.run_id in run_ids and each.role == Message.Role.USER]
    times = {question.run_id: question.created_at for question in asked}
    exchanges = get_exchanges(user=user, run_ids=run_ids)
    verdicts = dict(Feedback.objects.filter(run__in=run_ids).values_list("run", "verdict"))
    unlearned = _unlearned(asked)

    def turn(message: Message) -> Turn:
        run_id, asked_at = message.run_id, times.get(message.run_id, message.created_at)
        if run_id is None:
            return Turn(message, None, None, asked_at)
        if message.role == Message.Role.ASSISTANT:
            return Turn(message, exchanges.get(run_id), None, asked_at, verdicts.get(run_id, ""), unlearned.get(run_id))
        run = unanswered.get(run_id)
        return Turn(message, None, progress_of(run) if run else None, asked_at)

    return Transcript([turn(message) for message in reversed(shown)], shown, lacks_archive)


def in_turns(messages: list[Message]) -> list[Message]:
    """Messages are stored as they are said, so a slow or retried answer comes after later questions. Move it up."""
    turns: dict[UUID, list[Message]] = {}
    for message in messages:
        turns.setdefault(message.run_id or message.event_id, []).append(message)
    return [message for turn in turns.values() for message in turn]


def _unlearned(questions: list[Message]) -> dict[UUID | None, Unlearned]:
    if chat.is_configured():
        return {}
    statements = [message for message in questions if _tells_a_fact(message.content)]
    mentions = Mention.objects.filter(event_id__in=[message.event_id for message in statements])
    remembered = set(mentions.values_list("event_id", flat=True))
    return {message.run_id: Unlearned(message, message.event_id in remembered) for message in statements}


def _tells_a_fact(text: str) -> bool:
    return bool(REMEMBER.match(text)) or (is_statement(text) and not GREETING.fullmatch(text))


def progress_of(run: Run) -> Progress:
    """What a run has done and is doing, in words for the person who waits. It is read from the journal."""
    if not run.is_active:
        return Progress(run)
    calls = list(run.calls.filter(outcome=Call.Outcome.OK, discarded=False).order_by("id").values_list("kind", "name"))
    done = dict.fromkeys(filter(None, (_step(kind, name) for kind, name in calls)))
    return Progress(run, tuple(done), _doing(run, calls))


def _step(kind: str, name: str) -> str | None:
    tools = {
        "search_policies": _("Searched again in other words"),
        "set_reminder": _("Set a reminder"),
        "write_file": _("Saved a file"),
    }
    kinds: dict[str, str] = {
        Call.Kind.RECALL: _("Recalled what I know about you"),
        Call.Kind.SEARCH: _("Searched the documents"),
        Call.Kind.TOOL: tools.get(name, _("Used your files or memory")),
    }
    return kinds.get(kind)


def _doing(run: Run, calls: list[tuple[str, str]]) -> str:
    if run.status == Status.QUEUED:
        if run.attempt:
            return _("Waiting to go on")
        if timezone.now() - run.created_at > PATIENCE:
            return _("Still waiting for a free worker. You can leave this page and come back.")
        return _("Starting")
    kinds = [kind for kind, name in calls]
    if Call.Kind.SEARCH not in kinds:
        return _("Searching the documents")
    planned = run.calls.filter(kind=Call.Kind.VALUE, name=PLANNED).values_list("result", flat=True).first()
    if planned:
        number = min(calls.count((Call.Kind.VALUE, WRITTEN)) + 1, planned)
        return _("Writing section %(number)s of %(count)s") % {"number": number, "count": planned}
    if kinds[-1] == Call.Kind.MODEL:
        return _("Writing the report") if run.inputs.get("report") else _("Checking the citations")
    return _("Writing the answer")
