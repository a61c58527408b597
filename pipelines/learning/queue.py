"""Queues the learning from an exchange. Call these in the transaction that finishes the run."""

from django.conf import settings
from django.db.models import Q

from memory.chats.conversations import get_conversation
from memory.chats.messages import add_message
from memory.jobs import enqueue
from memory.models import Conversation, Message
from memory.models.chats import Role
from memory.recall.indexing import index_later
from pipelines.learning.episodes import keep_episode
from pipelines.learning.models import Learning
from pipelines.llm import chat
from pipelines.models import Crew, Run

STATEMENT_INPUTS = ("message", "question", "query", "user_message", "user_question", "user_query")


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
    """For a crew that is not a chat. What the user said is a message, and work on other inputs is an episode."""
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
    spoken = _statement_inputs(run)
    material = {name: value for name, value in run.inputs.items() if name not in spoken}
    if (material or not spoken) and settings.CREWKEEP_AGENT_WRITES:
        keep_episode(run=run, material=material, output=output)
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
    """What the user said to the crew. A follow-up's inputs are a model's, and a schedule or a fork only repeats."""
    if run.origin != Run.Origin.REQUEST:
        return ""
    return "\n".join(_statement_inputs(run).values()).strip()[: settings.CREWKEEP_MAX_MESSAGE_CHARS]


def _statement_inputs(run: Run) -> dict[str, str]:
    """Any other input is material, such as a CV, whose "I" is somebody else."""
    declared = Crew.objects.filter(name=run.crew).values_list("statement_inputs", flat=True).first() or []
    return {
        name: value
        for name, value in run.inputs.items()
        if isinstance(value, str) and (name.lower() in STATEMENT_INPUTS or name in declared)
    }
