import pytest

from memory.chats.conversations import get_conversation
from memory.jobs.worker import drain
from memory.models import Message
from pipelines.learning.extraction import learn_from
from pipelines.learning.models import Learning
from pipelines.models import Run


@pytest.fixture
def exchange(user, chat_model):
    """Learn from one question and answer, given the model's replies, and return the finished job."""

    def learn(said, *replies, answer="Noted.", **fields):
        conversation = get_conversation(user=user, session="s1")
        run = Run.objects.create(user=user, crew="helper", conversation=conversation, status=Run.Status.SUCCEEDED)
        common = {"conversation": conversation, "user": user, "run_id": run.pk, **fields}
        question = Message.objects.create(role="user", content=said, **common)
        chat_model.script(*replies)
        learn_from(
            run=run, question=question, answer=Message.objects.create(role="assistant", content=answer, **common)
        )
        drain()
        return Learning.objects.get(question=question)

    return learn
