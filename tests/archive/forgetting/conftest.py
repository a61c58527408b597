import pytest

from tests.support.assistant import Assistant


@pytest.fixture
def assistant(transactional_db, chat_model):
    made = Assistant(chat_model)
    made.load()
    return made


@pytest.fixture
def pregnant(assistant, user):
    """The fact, learned from a question in the conversation `first`."""
    assistant.ask(user, "I am pregnant. Hello!", session="first", learn=["The user is pregnant"])
    return user.facts.get()
