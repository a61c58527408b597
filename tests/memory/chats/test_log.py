import uuid
from datetime import UTC, date, datetime

import pytest
from django.db import transaction

from memory import redis_server as server
from memory.chats.conversations import add_message, get_conversation, read_messages, read_window
from memory.chats.entries import Backlog, Entry, backlog
from memory.chats.log import Flushed, erase_from_redis, flush, log_messages
from memory.errors import InvalidInput, TooLarge, Unavailable
from memory.models import Indexing, Message, RejectedMessage
from project.celery import app

pytestmark = pytest.mark.django_db(transaction=True)

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)


def log(conversation, *contents, **fields):
    log_messages(conversation=conversation, entries=[Entry(role="user", content=text, **fields) for text in contents])


def stored():
    return list(Message.objects.oldest_first().values_list("content", flat=True))


def read(user, **options):
    return [message.content for message in read_messages(user=user, **options)]


def test_without_redis_messages_go_straight_to_sql(conversation):
    log(conversation, "one", "two")
    assert stored() == ["one", "two"]


def test_a_flush_stores_the_entries_in_order_and_leaves_redis_empty(with_redis, conversation):
    contents = [f"message {number}" for number in range(520)]
    log(conversation, *contents, created_at=NOON)
    assert stored() == []
    assert backlog().entries == 520

    assert flush() == Flushed(stored=520)
    assert stored() == contents
    assert backlog() == Backlog()
    assert server.client().keys("*pending*") == []


def test_the_fiftieth_entry_asks_once_for_a_flush(with_redis, conversation):
    def requests():
        with app.connection_for_write() as broker:
            return broker.default_channel.queue_declare("maintenance").message_count

    log(conversation, *"x" * 49)
    assert requests() == 0
    log(conversation, "fiftieth")
    log(conversation, "one more")
    assert requests() == 1


def test_a_nul_or_a_lone_surrogate_does_not_cost_the_batch(with_redis, conversation):
    log(conversation, "before", "nul\x00here", "half\ud83d", "after", name="A\x00")
    assert flush() == Flushed(stored=4)
    assert stored() == ["before", "nul\ufffdhere", "half\ufffd", "after"]


def test_rows_that_cannot_be_stored_are_set_aside_with_their_reason(with_redis, user, conversation):
    deleted = get_conversation(user=user, session="deleted")
    log(conversation, "before")
    log(deleted, "orphan")
    server.client().xadd(server.key("chats", "log"), {"message": b"\xff\x00 not JSON"})
    log(conversation, "after")
    deleted.delete()

    assert flush() == Flushed(stored=2, rejected=2)
    assert stored() == ["before", "after"]
    orphan, garbage = RejectedMessage.objects.order_by("pk")
    assert (orphan.user, "orphan" in orphan.payload, "conversation" in orphan.reason) == (user, True, True)
    assert "cannot be read" in garbage.reason
    assert backlog().entries == 0


def test_nothing_is_set_aside_for_a_user_who_was_erased(with_redis, user, conversation):
    log(conversation, "private")
    user.delete()
    assert flush() == Flushed()
    assert not RejectedMessage.objects.exists()


def test_an_entry_sent_again_is_stored_once(with_redis, user, conversation):
    event_id = uuid.uuid4()
    for _ in range(2):
        log(conversation, "once", "once", event_id=event_id)
        assert read(user) == ["once"]
        flush()
    assert stored() == ["once"]


def test_a_restart_of_redis_loses_and_doubles_nothing(with_redis, user, conversation):
    log(conversation, "acknowledged")
    with_redis.kill()
    log(conversation, "while it is down")
    assert stored() == ["while it is down"]

    with_redis.start()
    log(conversation, "after")
    assert flush() == Flushed(stored=2)
    assert stored() == ["acknowledged", "while it is down", "after"]


def test_messages_logged_in_a_transaction_share_its_fate(with_redis, conversation):
    with transaction.atomic():
        log(conversation, "rolled back")
        transaction.set_rollback(True)
    flush()
    assert stored() == []


def test_a_reader_sees_its_own_pending_messages_and_no_one_elses(with_redis, user, other_user, conversation):
    add_message(conversation=conversation, role="user", content="stored")
    log(conversation, "pending")
    log(conversation, "a tool call", is_trace=True)
    log(get_conversation(user=user, session="s2"), "earlier", created_at=NOON)
    log(get_conversation(user=other_user, session="s1"), "someone else's")

    for _ in ("pending", "flushed"):
        assert read(user) == ["earlier", "stored", "pending"]
        assert read(user, session="s1", traces=True) == ["stored", "pending", "a tool call"]
        assert read(user, day=date(2024, 3, 1)) == ["earlier"]
        assert read_messages(user=user)[0].conversation.session == "s2"
        flush()


@pytest.mark.parametrize(
    ("entry", "error", "message"),
    [
        (Entry(role="user", content="x" * 100_001), TooLarge, "100,001 characters, and the limit is 100,000"),
        (Entry(role="robot", content="x"), InvalidInput, "Use one of: user"),
        (Entry(role="user", content="x", created_at=NOON.replace(tzinfo=None)), InvalidInput, "time zone"),
    ],
)
def test_one_bad_entry_refuses_the_whole_call(conversation, entry, error, message):
    with pytest.raises(error, match=message):
        log_messages(conversation=conversation, entries=[Entry(role="user", content="fine"), entry])
    assert stored() == []


def test_an_overlong_trace_is_cut_and_an_overlong_answer_is_kept(settings, conversation):
    settings.CREWKEEP_MAX_MESSAGE_CHARS = 5
    log(conversation, "a long trace", is_trace=True)
    add_message(conversation=conversation, role="assistant", content="a long answer")
    assert stored() == ["a lon", "a long answer"]


def test_erasure_drops_one_users_keys_and_entries(with_redis, user, other_user):
    for person in (user, other_user):
        conversation = get_conversation(user=person, session="s1")
        log(conversation, f"{person}'s pending")
        read_window(conversation=conversation)

    erased = erase_from_redis(user_id=user.pk)

    assert (erased.pending_entries, erased.windows) == (1, 1)
    assert server.client().keys(f"*:user:{user.pk}:*") == []
    assert len(server.client().keys(f"*:user:{other_user.pk}:*")) == 2
    flush()
    assert stored() == ["bob's pending"]


def test_erasure_does_not_claim_success_while_redis_is_down(with_redis, user):
    with_redis.kill()
    with pytest.raises(Unavailable, match="erase again"):
        erase_from_redis(user_id=user.pk)


def test_flushed_messages_are_queued_for_embedding_but_traces_are_not(with_redis, with_embedder, conversation):
    log(conversation, "a tool call", is_trace=True)
    flush()
    assert not Indexing.objects.exists()
    log(conversation, "I have a dog")
    flush()
    assert Indexing.objects.get().memory.user == conversation.user
