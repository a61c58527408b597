"""Queues the learning from an exchange. Call these in the transaction that finishes the run."""

import json

from django.conf import settings
from django.db.models import Q

from memory.chats.conversations import get_conversation
from memory.chats.messages import add_message
from memory.jobs import enqueue
from memory.models import Conversation, Message
from memory.models.chats import Role
from memory.recall.indexing import index_later
from pipelines.learning.models import Learning
from pipelines.llm import chat
from pipelines.models import Run


def learn_from(*, run: Run, question: Message, answer: Message) -> None:
    index_later(run.user)
    # A fork or a schedule repeats old words, which must not count as said today.
    if run.origin != Run.Origin.REQUEST or not chat.is_configured():
        return
    job, is_new = Learning.objects.get_or_create(
        question=question, defaults={"user": run.user, "run_id": run.pk, "answer": answer}
    )
    if is_new:
        enqueue(job)


def learn_from_run(*, run: Run, output: str) -> None:
    """For a crew that is not a chat: its inputs are what the user said, and its output is the answer."""
    conversation = conversation_of(run)
    own = conversation.messages.shown().filter(Q(role=Role.USER) | Q(name=run.crew), run_id=run.pk)
    said = {message.role: message for message in own}
    question = said.get(Role.USER)
    if question is None and (words := users_words(run)):
        question = add_message(
            conversation=conversation, role=Role.USER, content=words, run_id=run.pk, at=run.created_at
        )
    answer = said.get(Role.ASSISTANT) or add_message(
        conversation=conversation, role=Role.ASSISTANT, content=output, name=run.crew, run_id=run.pk
    )
    if question is None:
        index_later(run.user)
    else:
        learn_from(run=run, question=question, answer=answer)


def conversation_of(run: Run) -> Conversation:
    """A run that was started outside any conversation is given one of its own."""
    if run.conversation is None:
        run.conversation = get_conversation(user=run.user, session=f"run-{run.pk}")
        run.row().update(conversation=run.conversation)
    return run.conversation


def users_words(run: Run) -> str:
    """The run's inputs, if the user gave them: a follow-up's are a model's, and a schedule or a fork only repeats."""
    if run.origin != Run.Origin.REQUEST:
        return ""
    texts = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in run.inputs.items()
    }
    lines = texts.values() if len(texts) == 1 else (f"{name}: {text}" for name, text in texts.items())
    return "\n".join(lines).strip()[: settings.CREWKEEP_MAX_MESSAGE_CHARS]
