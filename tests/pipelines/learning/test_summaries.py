from datetime import UTC, datetime

import pytest

from memory.chats.conversations import get_conversation
from memory.chats.entries import Entry
from memory.chats.log import log_messages
from memory.chats.summaries import count_words
from memory.recall import recall
from memory.text import estimate_tokens
from pipelines.learning.summaries import Summarised, summarise_idle
from tests.support.chat_server import Failure


def say(user, *contents):
    entries = [Entry(role="user", content=text, created_at=datetime(2024, 3, 1, tzinfo=UTC)) for text in contents]
    log_messages(conversation=get_conversation(user=user, session="s1"), entries=entries)


def test_the_model_summarises_an_idle_conversation_once_and_recall_finds_it(user, chat_model):
    say(user, "I am moving to Chengdu.")
    chat_model.script("<think>Short.</think>Ann is relocating.")

    assert summarise_idle() == Summarised(summarised=1, remaining=0)
    assert summarise_idle() == Summarised(summarised=0, remaining=0)
    assert "user: I am moving to Chengdu." in chat_model.requests[0].text
    assert [hit.text for hit in recall(user=user, query="relocating", kinds=["summary"])] == ["Ann is relocating."]


def test_a_long_conversation_is_folded_in_by_parts_and_a_wordy_model_is_cut(user, chat_model):
    say(user, *["word " * 2000] * 3)
    chat_model.script("First part.", "Second part.", "on " * 900)

    summarise_idle()

    assert "Second part." in chat_model.requests[2].text
    assert max(estimate_tokens(request.text) for request in chat_model.requests) < 4000
    assert count_words(user.summaries.get().text) == 250


@pytest.mark.parametrize("reply", [Failure(401), ""])
def test_a_model_that_fails_leaves_an_extract(user, chat_model, reply):
    say(user, "I am moving to Chengdu.")
    chat_model.script(reply)
    summarise_idle()
    assert (user.summaries.get().method, user.summaries.get().text) == ("extracted", "user: I am moving to Chengdu.")
