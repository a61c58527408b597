import pytest

from memory.chats.conversations import get_conversation


@pytest.fixture
def conversation(user):
    return get_conversation(user=user, session="s1")
