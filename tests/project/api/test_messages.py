import pytest

from archive.archiving import archive
from tests.support.http import error_of

CHAT = {
    "session": "trip",
    "messages": [
        {"id": "1", "role": "user", "content": "I fly to Oslo on Friday", "created_at": "2024-03-01T09:00:00Z"},
        {"id": "2", "role": "assistant", "content": "Pack a coat", "created_at": "2024-03-02T09:00:00Z"},
    ],
}


def contents(api, query=""):
    return [message["content"] for message in api.ok("GET", f"/messages?{query}")["items"]]


def test_a_chat_sent_twice_is_kept_once_and_can_be_read_and_recalled(api):
    logged = [api.ok("POST", "/messages", CHAT) for _ in range(2)]

    [hit, *_] = api.ok("POST", "/memories/recall", {"query": "Oslo", "kinds": ["message"]})["items"]
    assert logged[0] == logged[1]
    assert (hit["id"], hit["source_id"]) == (logged[0]["ids"][0], "1")
    assert contents(api, "session=trip") == ["I fly to Oslo on Friday", "Pack a coat"]
    assert contents(api, "date=2024-03-02") == ["Pack a coat"]
    assert [each["session"] for each in api.ok("GET", "/conversations")["items"]] == ["trip"]


def test_a_batch_is_stored_whole_or_not_at_all(api, user):
    batch = CHAT | {"messages": [*CHAT["messages"], {"role": "user", "content": "x" * 100_001}]}

    assert error_of(api.send("POST", "/messages", batch)) == (413, "too_large")
    assert not user.conversations.exists()


@pytest.mark.django_db(transaction=True)
def test_archived_messages_are_listed_on_request_and_not_stored_again(api, settings):
    api.ok("POST", "/messages", CHAT)
    before = api.ok("GET", "/messages")
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0
    archive()

    api.ok("POST", "/messages", CHAT)

    assert contents(api) == []
    assert api.ok("GET", "/messages?archived=true") == before
