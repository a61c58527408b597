import pytest

from memory.jobs import wait_for
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR
from pipelines.assistant.answers import get_exchange
from pipelines.assistant.questions import ask
from project.management.commands.demo import HANDBOOKS


@pytest.fixture
def load(db):
    def load(text, filename="rules.md", **options):
        [outcome] = ingest(content=text.encode(), filename=filename, user=OPERATOR, **options)
        assert outcome.status == "ready", outcome.error

    return load


@pytest.fixture
def handbooks(load):
    for path in HANDBOOKS.iterdir():
        load(path.read_text(encoding="utf-8"), path.name)


@pytest.fixture
def asked_for(user):
    """Ask, and leave out the learning that a command would do afterwards."""

    def asked_for(question, **options):
        return get_exchange(user=user, run_id=wait_for(ask(user=user, question=question, **options)).pk)

    return asked_for


@pytest.fixture
def answer(asked_for, chat_model):
    def answer(question, *replies, **options):
        chat_model.script(*replies)
        return asked_for(question, **options)

    return answer
