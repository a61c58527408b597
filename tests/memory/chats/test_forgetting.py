import json

import pytest

from memory import redis_server
from memory.chats.conversations import get_conversation
from memory.chats.entries import Entry
from memory.chats.flushing import flush
from memory.chats.forgetting import forget_texts
from memory.chats.log import log_messages
from memory.chats.redaction import Redactor
from memory.chats.state import update_state
from memory.models import Summary

LONG = "The user keeps the spare office keys in locker 4417 on the third floor"


@pytest.mark.parametrize(
    ("forgotten", "text", "redacted"),
    [
        ("My locker is 4417.", "Known: my  locker is 4417; ok", "Known: [forgotten]; ok"),
        ("Yes. My locker is 4417.", "Yes, it rains.", "Yes, it rains."),
        ("我的柜子是4417。", json.dumps("他说我的柜子是4417"), '"\\u4ed6\\u8bf4[forgotten]"'),
        (LONG, f"- {LONG[:55]}…\n- next", "- [forgotten]\n- next"),
        ("costs (a+b)* more", "It costs (a+b)* more.", "It [forgotten]."),
        ("", "  untouched  ", "  untouched  "),
    ],
)
def test_copies_are_found_however_they_were_laid_out(forgotten, text, redacted):
    assert Redactor([forgotten]).text(text) == redacted


@pytest.mark.django_db(transaction=True)
def test_a_text_leaves_one_users_traces_state_summaries_and_redis(with_redis, user, other_user):
    text = "The locker is 4417"
    for person in (user, other_user):
        conversation = get_conversation(user=person, session="s1")
        log_messages(conversation=conversation, entries=[Entry(role="tool", content=f"Found: {text}", is_trace=True)])
        update_state(conversation=conversation, changes={"note": text})
        Summary.objects.create(conversation=conversation, user=person, text=f"{text}. Likes tea.")

    forget_texts(user=user, texts=[text])

    assert redis_server.client().keys(f"*:user:{user.pk}:*") == []
    flush()
    assert user.messages.get().content == "Found: [forgotten]"
    assert user.conversations.get().state == {"note": "[forgotten]"}
    assert user.summaries.get().text == "[forgotten]. Likes tea."
    assert text in other_user.messages.get().content
    assert text in other_user.summaries.get().text
