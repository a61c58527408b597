"""Putting a question to the policy assistant."""

from collections.abc import Mapping
from datetime import date
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from memory.chats.conversations import add_message, get_conversation
from memory.errors import InvalidInput, TooLarge
from memory.models import Message
from memory.text import storable
from memory.times import parse_day
from pipelines.assistant.intents import Deliverable
from pipelines.assistant.rendering import FORMATS
from pipelines.learning.extraction import conversation_of
from pipelines.models import Run
from pipelines.runs.crews import ASSISTANT
from pipelines.runs.resent import HISTORY, History, resent_messages
from pipelines.runs.submission import run_with_key, submit


@transaction.atomic
def ask(
    *,
    user: User,
    question: str,
    session: str = "",
    report: str = "",
    report_kind: str = "",
    as_of: date | str | None = None,
    key: str = "",
    history: History | None = None,
) -> Run:
    """Store the question and queue its run. `report` is "md", "docx" or empty. A key used before gives its run.

    A `history` takes the place of the conversation's own recent messages.
    """
    inputs: dict[str, Any] = clean_inputs(
        {"question": question, "report": report, "report_kind": report_kind, "as_of": as_of}
    )
    if history and history.entries:
        inputs[HISTORY] = history.entries
    if earlier := run_with_key(user=user, key=key, crew=ASSISTANT, inputs=inputs):
        return earlier
    conversation = (history and history.conversation) or get_conversation(user=user, session=session)
    run = submit(crew=ASSISTANT, user=user, inputs=inputs, conversation=conversation, key=key)
    question_message(run)
    return run


def clean_inputs(given: Mapping[str, Any]) -> dict[str, str]:
    """An option that is not used is left out, so that a key stands for the same request as before it existed."""
    inputs = {"question": clean_question(given["question"]), "report": clean_report(given.get("report", ""))}
    if kind := given.get("report_kind"):
        if kind not in list(Deliverable):
            raise InvalidInput(f"A report's kind is one of {', '.join(Deliverable)}.")
        inputs["report_kind"] = str(kind)
    if day := given.get("as_of"):
        inputs["as_of"] = parse_day(str(day)).isoformat()
    return inputs


def clean_question(question: object) -> str:
    if not isinstance(question, str) or not any(char.isalnum() for char in question):
        raise InvalidInput("The question is empty. Ask something about the documents, in words.")
    limit = settings.CREWKEEP_MAX_QUESTION_CHARS
    if len(question) > limit:
        raise TooLarge(f"The question has {len(question):,} characters. CREWKEEP_MAX_QUESTION_CHARS allows {limit:,}.")
    return storable(question).strip()


def clean_report(report: object) -> str:
    if report not in ("", *FORMATS):
        raise InvalidInput(f"A report's format is {' or '.join(FORMATS)}.")
    return str(report)


def question_message(run: Run) -> Message:
    """A run that was scheduled or started with `crewkeep run` gets its message only now."""
    stored = Message.objects.said().filter(run_id=run.pk, role=Message.Role.USER).first()
    return stored or add_message(
        conversation=conversation_of(run), role=Message.Role.USER, content=run.inputs["question"], run_id=run.pk
    )


def resent_history(run: Run) -> list[Message] | None:
    """The earlier turns that a chat client sent with the question. None if it came without any."""
    return resent_messages(run.pk) if HISTORY in run.inputs else None
