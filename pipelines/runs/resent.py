"""The history that a chat client sends again with each question. It is that run's context, and never becomes messages.

A turn that Crewkeep holds already is kept as a link to its message, so forgetting the message reaches it here.
Only other turns are kept as text, in the run's inputs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User

from memory.models import Conversation, Message
from memory.models.chats import Role
from pipelines.models import Run
from pipelines.runs.crews import ASSISTANT

HISTORY = "history"
# A prompt has no room for more.
MAX_TURNS = 10
MAX_CHARACTERS = 2000
MAX_CANDIDATES = 200


@dataclass(frozen=True)
class ResentTurn:
    role: str
    text: str


@dataclass(frozen=True)
class History:
    # For the run's inputs.
    entries: list[dict[str, str]]
    # That of the latest exchange which Crewkeep knows.
    conversation: Conversation | None


def recognise(turns: Sequence[ResentTurn], *, user: User) -> History:
    turns = turns[-MAX_TURNS:]
    asked = user.messages.shown().filter(role=Role.USER, content__in=[turn.text for turn in turns])
    questions = list(asked.exclude(run_id=None).order_by("-id")[:MAX_CANDIDATES])
    replies = Message.objects.shown().filter(role=Role.ASSISTANT, run_id__in=[each.run_id for each in questions])
    answers = {answer.run_id: answer for answer in replies}

    known: dict[int, Message] = {}
    conversation = None
    for position, turn in enumerate(turns):
        same = [question for question in questions if (turn.role, turn.text) == (Role.USER, question.content)]
        reply = "".join(each.text for each in turns[position + 1 : position + 2] if each.role == Role.ASSISTANT)
        # The client's copy of an answer has its sources too.
        answered = [each for each in same if each.run_id in answers and answers[each.run_id].content in reply]
        if answered:
            known[position + 1], conversation = answers[answered[0].run_id], answered[0].conversation
        if same:
            known[position] = (answered or same)[0]
    return History([_entry(turn, known.get(position)) for position, turn in enumerate(turns)], conversation)


def _entry(turn: ResentTurn, message: Message | None) -> dict[str, str]:
    return {"message": str(message.event_id)} if message else {"role": turn.role, "text": turn.text[:MAX_CHARACTERS]}


def resent_messages(run_id: UUID) -> list[Message] | None:
    """Oldest first, and in part unsaved. None unless the run is a question that came with its history."""
    run = Run.objects.filter(pk=run_id, crew=ASSISTANT).only("user", "inputs").first()
    entries: Any = run and run.inputs.get(HISTORY)
    if not (run and isinstance(entries, list)):
        return None
    # Whoever starts the assistant as a crew writes these inputs themselves.
    entries = [entry for entry in entries[-MAX_TURNS:] if isinstance(entry, dict)]
    ids = [UUID(entry["message"]) for entry in entries if is_uuid(entry.get("message"))]
    rows = Message.objects.said().filter(event_id__in=ids)
    stored = {str(message.event_id): message for message in rows if message.user_id == run.user_id}
    messages = []
    for entry in entries:
        if entry.get("role") in (Role.USER, Role.ASSISTANT):
            messages.append(Message(role=entry["role"], content=str(entry.get("text", ""))))
        elif message := stored.get(str(entry.get("message"))):
            messages.append(message)
    return messages


def is_uuid(value: object) -> bool:
    try:
        return str(UUID(str(value))) == value
    except ValueError:
        return False
