import pytest

from memory import redis_server
from memory.chats.conversations import add_message, read_window
from memory.chats.entries import Entry
from memory.chats.log import flush, log_messages
from memory.chats.state import update_state
from memory.errors import TooLarge

pytestmark = pytest.mark.django_db(transaction=True)


def say(conversation, content):
    add_message(conversation=conversation, role="user", content=content)


def window(conversation):
    return [message.content for message in read_window(conversation=conversation).messages]


@pytest.mark.parametrize("redis", [False, True])
def test_the_window_holds_the_latest_messages_pending_ones_too(request, settings, conversation, redis):
    if redis:
        request.getfixturevalue("with_redis")
    settings.CREWKEEP_WINDOW_MESSAGES = 3
    for content in "abc":
        say(conversation, content)
    entries = [Entry(role="user", content="d"), Entry(role="tool", content="trace", is_trace=True)]
    log_messages(conversation=conversation, entries=entries)

    assert window(conversation) == ["b", "c", "d"]
    flush()
    assert window(conversation) == ["b", "c", "d"]


def test_a_warm_window_is_read_from_redis_and_lasts_thirty_minutes(with_redis, conversation, django_assert_num_queries):
    say(conversation, "hello")
    update_state(conversation=conversation, changes={"order": "A-17"})
    (key,) = redis_server.client().keys("*window*")
    redis_server.client().expire(key, 5)

    with django_assert_num_queries(1) as captured:
        found = read_window(conversation=conversation)

    assert "memory_message" not in captured[0]["sql"]
    assert ([message.content for message in found.messages], found.state) == (["hello"], {"order": "A-17"})
    assert 1790 < redis_server.client().ttl(key) <= 1800


def test_a_lost_window_is_refilled_from_sql(with_redis, conversation):
    say(conversation, "hello")
    update_state(conversation=conversation, changes={"order": "A-17"})
    with_redis.empty()
    assert (window(conversation), read_window(conversation=conversation).state) == (["hello"], {"order": "A-17"})


def test_a_window_that_slept_through_a_write_is_not_believed(with_redis, conversation):
    say(conversation, "before")
    with_redis.kill()
    say(conversation, "while it is down")
    assert window(conversation) == ["before", "while it is down"]

    with_redis.start()
    assert redis_server.client().keys("*window*")
    assert window(conversation) == ["before", "while it is down"]


def test_notes_are_merged_removed_and_limited(conversation):
    update_state(conversation=conversation, changes={"order": "A-17", "step": 1})
    assert update_state(conversation=conversation, changes={"step": None, "x": "\x00"}) == {"order": "A-17", "x": "�"}
    with pytest.raises(TooLarge, match="limit is 2,000"):
        update_state(conversation=conversation, changes={"essay": "x" * 2000})
    assert "essay" not in read_window(conversation=conversation).state
